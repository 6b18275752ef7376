#include "replay/replay.hpp"

#include "replay/store/borrowing.hpp"
#include "replay/store/exporter.hpp"
#include "replay/store/stream_names.hpp"
#include "replay/store/updating.hpp"
#include "support/errors.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {
namespace {

void require_held(const Rows& rows, Id id) {
  if (rows.holds(id)) return;
  throw MissingId("id " + std::to_string(id) + " is not in the buffer, which " +
                  (rows.size() == 0 ? "is empty"
                                    : "holds ids " + std::to_string(rows.first()) + " to " +
                                          std::to_string(rows.end() - 1)));
}

void require_one_call(size_t steps) {
  if (steps <= kMaxStepsPerCall) return;
  throw std::invalid_argument("one call adds at most " + std::to_string(kMaxStepsPerCall) +
                              " steps, but got " + std::to_string(steps));
}

Draw given(const Rows& rows, std::span<const Id> ids) {
  for (const Id id : ids) require_held(rows, id);
  return {{ids.begin(), ids.end()}, std::vector<float>(ids.size(), 1)};
}

// The windows follow from the state that the ids are drawn from, and leave it as it is. So a
// transform does not change which ids a seed gives.
Decoding deliver(const Content& content, const Draw& draw, Horizon horizon, Request request,
                 Random before) {
  constexpr uint64_t kApartFromIds = 0x77696e646f7773;
  request.window_seed = Random{before.state ^ kApartFromIds}.next();
  return gather(content, draw.ids, horizon, request, draw.weights);
}

}  // namespace

Decoding read_steps(const Content& content, std::span<const Id> ids, Horizon horizon,
                    const Request& request) {
  const Draw draw = given(content.rows, ids);
  return gather(content, draw.ids, horizon, request, draw.weights);
}

Decoding read_sequences(const Content& content, std::span<const Id> starts, Boundary boundary,
                        Horizon horizon, const Request& request) {
  const size_t length = request.length;
  if (length > 1) require_own_streams(content.rows);
  const Draw draw = sequences_of(content.rows, given(content.rows, starts), length, boundary);
  for (size_t i = 0; boundary != Boundary::kPad && i < starts.size(); ++i) {
    if (draw.ids[(i + 1) * length - 1] != kNoId) continue;
    throw std::invalid_argument("length is " + std::to_string(length) + ", but the " +
                                (boundary == Boundary::kCross ? "stream" : "episode") +
                                " has fewer steps from the start in row " + std::to_string(i) +
                                " on");
  }
  return gather(content, draw.ids, horizon, request, draw.weights);
}

Replay::Replay(Config config, uint64_t seed)
    : config_(std::move(config)),
      store_(config_),
      sampler_(config_, store_.rows()),
      random_{seed} {}

void Replay::seed(uint64_t state, bool is_seeded) {
  random_.state = state;
  forks_ = is_seeded ? std::nullopt : std::optional(fork_count());
}

Random& Replay::random() {
  if (forks_ && *forks_ != fork_count()) seed(Random::from_system().state, false);
  return random_;
}

Id Replay::add(const Steps& steps) {
  require_one_call(steps.count);
  const Id first = store_.rows().end();
  sampler_.prepare_add(steps);
  store_.add(steps);
  sampler_.finish_add();
  ++revision_;
  return first;
}

Id Replay::adopt(const Packet& packet, Id unbroken_from) {
  const Id first = store_.rows().end();
  sampler_.prepare_add(packet.priorities);
  store_.adopt(packet, unbroken_from);
  sampler_.finish_add();
  ++revision_;
  return first;
}

Id Replay::ingest(Packet& packet) {
  const auto [writer, number, steps] = packet.header;
  const Sender* known = senders_.find(writer);
  if (steps == 0 || (known && known->has_taken(number))) return kNoId;
  const Id first = store_.rows().end();
  const Id unbroken_from = known ? known->unbroken_from_with(number, first) : first;
  Senders::Entry entry(Sender::of_packet(writer, number, first, steps));

  for (Packet::Chunk& chunk : packet.chunks) chunk.stream = stream_of_writer(writer, chunk.stream);
  adopt(packet, unbroken_from);
  senders_.put(entry);
  senders_.forget_before(store_.rows().first());
  return first;
}

void Replay::take_stored(const Packet& packet, bool is_in_file) {
  Rows& rows = store_.rows();
  if (is_in_file && rows.size() == 0) {
    const Id first = rows.first();
    rows = Rows(Columns(config_.columns, /*leaves_large_in_file=*/true));
    rows.restart_at(first);
  }
  if (packet.columns.size() != packet.steps.size() * rows.columns().stored_bytes() ||
      rows.shares_columns() ||
      (is_in_file && rows.size() + packet.steps.size() > config_.capacity)) {
    throw std::invalid_argument("a dataset holds at most " + std::to_string(config_.capacity) +
                                " transitions, all from files");
  }
  for (const auto& file : packet.files) rows.keep(file);
  const std::vector<double> priorities(config_.prioritized ? packet.steps.size() : 0,
                                       Packet::kNoPriority);
  sampler_.prepare_add(priorities);
  store_.take_stored(packet);
  sampler_.finish_add();
  ++revision_;
}

Packet Replay::contents(const FieldOrder& order) const {
  const Rows& rows = store_.rows();
  const Chunks& chunks = store_.chunks();
  require_one_call(rows.size());
  const Columns& columns = rows.columns();
  std::vector<Field> fields(order.columns.size());
  for (size_t c = 0; c < fields.size(); ++c) fields[order.columns[c]] = config_.columns[c];
  const Columns theirs(fields);
  columns.prepare();

  Packet packet;
  packet.steps.reserve(rows.size());
  packet.priorities.reserve(rows.size());
  packet.columns = ByteVector(rows.size() * columns.nbytes());
  Exporter exporter(store_.content());
  for (Id id = rows.first(); id < rows.end(); ++id) {
    const Row& row = rows[id];
    const Exporter::Place place = exporter.place(id);
    if (place.is_first) {
      const ChunkView& chunk = exporter.chunk();
      packet.chunks.push_back({chunk.stream, chunk.steps});
      if (!chunk.loose) packet.memory.keep(chunks.owner(row.chunk));
      packet.memory.keep(chunks.extents(row.chunk));
      const size_t first = packet.tracks.size();
      packet.tracks.resize(first + order.observations.size());
      for (size_t f = 0; f < order.observations.size(); ++f) {
        packet.tracks[first + order.observations[f]] =
            chunk.loose ? packet.memory.pack(chunk.track(f)) : chunk.packed_track(f);
      }
    }
    Byte* to = packet.columns.data() + packet.steps.size() * columns.nbytes();
    for (size_t c = 0; c < fields.size(); ++c) {
      Columns::copy(columns.all()[c], rows.stored(row), to + theirs.all()[order.columns[c]].offset);
    }
    packet.steps.push_back({place.chunk, place.step, row.flags, rows.discount(id)});
    packet.priorities.push_back(config_.prioritized ? sampler_.priority(id) : Packet::kNoPriority);
  }
  return packet;
}

Id Replay::extend(Packet& contents) {
  keep_apart(store_, contents);
  return adopt(contents, kNoId);
}

void Replay::borrow(const Replay& source, const FieldOrder& order, std::span<const Id> ids,
                    bool is_only_source) {
  for (const Id id : ids) require_held(source.store_.rows(), id);
  const bool ascends =
      std::adjacent_find(ids.begin(), ids.end(), std::greater_equal()) == ids.end();
  if (!ascends || config_.prioritized || &source == this) {
    throw std::invalid_argument("these rows cannot be borrowed");
  }
  if (store_.rows().size() + ids.size() > config_.capacity) {
    throw std::invalid_argument("a dataset holds at most " + std::to_string(config_.capacity) +
                                " transitions");
  }
  ++revision_;
  borrow_rows(store_, source.store_, order, ids, is_only_source);
}

void Replay::update(const Changes& changes) {
  sampler_.relink(update_rows(store_, changes));
  if (changes.terminated.data) sampler_.forget_open_ends();
  ++revision_;
}

void Replay::clear() noexcept {
  store_.clear();
  sampler_.clear();
  senders_.clear();
  ++revision_;
}

double Replay::mass() const {
  const SumTree* priorities = sampler_.priorities();
  return priorities ? priorities->total() : static_cast<double>(store_.rows().size());
}

Decoding Replay::sample(size_t count, Horizon horizon, double beta, const Request& request,
                        Random* own) {
  Random& generator = own ? *own : random();
  Random advanced = generator;
  const Draw draw =
      sampler_.transitions(advanced, count, beta, request.reads(&Outputs::next_obs), request.among);
  Decoding decoding = deliver(store_.content(), draw, horizon, request, generator);
  generator = advanced;
  return decoding;
}

Decoding Replay::sample_sequences(size_t count, Boundary boundary, Horizon horizon, double beta,
                                  const Request& request, Random* own) {
  Random& generator = own ? *own : random();
  Random advanced = generator;
  const Draw draw = sampler_.sequences(advanced, count, request.length, boundary, beta,
                                       request.has_only_last_next_obs, request.among);
  Decoding decoding = deliver(store_.content(), draw, horizon, request, generator);
  generator = advanced;
  return decoding;
}

std::vector<double> Replay::priorities(std::span<const Id> ids) const {
  if (!config_.prioritized) throw std::invalid_argument("this buffer has no priorities");
  std::vector<double> found;
  found.reserve(ids.size());
  for (const Id id : ids) {
    require_held(store_.rows(), id);
    found.push_back(sampler_.priority(id));
  }
  return found;
}

std::vector<Id> Replay::episode_ids(Id id) const {
  require_held(store_.rows(), id);
  const Rows& rows = store_.rows();
  for (Id before; (before = rows.previous(id, Within::kEpisode)) != kNoId;) id = before;
  std::vector<Id> ids;
  for (; id != kNoId; id = rows.next(id, Within::kEpisode)) ids.push_back(id);
  return ids;
}

std::pair<std::vector<Id>, std::vector<Id>> Replay::episodes() const {
  const Rows& rows = store_.rows();
  std::vector<Id> ids, ends;
  ids.reserve(rows.size());
  for (Id first = rows.first(); first < rows.end(); ++first) {
    if (rows.previous(first, Within::kEpisode) != kNoId) continue;
    for (Id id = first; id != kNoId; id = rows.next(id, Within::kEpisode)) ids.push_back(id);
    ends.push_back(static_cast<Id>(ids.size()));
  }
  return {std::move(ids), std::move(ends)};
}

}  // namespace fastframes
