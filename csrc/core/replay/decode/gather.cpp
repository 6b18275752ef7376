#include "replay/decode/gather.hpp"

#include "replay/decode/job_lister.hpp"
#include "replay/sample/walks.hpp"

namespace fastframes {
namespace {

template <class T>
void put(Byte* array, size_t row, T value) {
  if (array) store(array + row * sizeof(T), value);
}

// Where the steps of a read go, in arrays that have `per_row` entries for each row of the batch.
struct Entries {
  std::span<const size_t> places;
  size_t per_row;

  size_t operator[](size_t i) const {
    if (places.empty()) return i;
    return per_row == 1 ? places[i] : places[i / per_row] * per_row + i % per_row;
  }
};

// What one pass over some ids writes to.
struct Pass {
  const Outputs& outputs;
  Entries entries;
  size_t steps_per_next_obs;  // It has that of the last of so many steps.
  Windows windows;
};

// Has the disk read all values that a batch needs side by side, and not one fault at a time.
void ask_for_columns(const Rows& rows, std::span<const Id> ids, const Outputs& outputs) {
  const auto columns = rows.columns().all();
  for (size_t c = 0; c < outputs.columns.size(); ++c) {
    if (!outputs.columns[c] || !columns[c].is_in_file) continue;
    rows.columns().prepare();
    if (!MappedFile::disk_was_read_lately()) return;
    for (const Id id : ids) {
      if (id != kNoId) Columns::ask_for(columns[c], rows.stored(id));
    }
  }
}

// A *plain* pass has no transforms, and writes all of each step in order. Knowing that makes a read
// of small vectors a tenth faster.
template <bool IsPlain>
class RowGatherer {
 public:
  RowGatherer(const Content& content, Horizon horizon, const Pass& pass, SignalWatch signals,
              Decoding& decoding)
      : content_(content),
        columns_(content.rows.columns().all()),
        horizon_(horizon),
        out_(pass.outputs),
        entries_(pass.entries),
        steps_per_next_obs_(pass.steps_per_next_obs),
        windows_(pass.windows),
        signals_(signals),
        decoding_(decoding),
        wants_obs_(Outputs::wants_any(out_.obs)),
        wants_next_obs_(Outputs::wants_any(out_.next_obs)),
        rewards_(out_.columns.empty() ? nullptr : out_.columns[0]) {
    if (!wants_next_obs_ && !rewards_ && !out_.terminated && !out_.truncated && !out_.discount) {
      horizon_.n_step = 1;
    }
    if (horizon_.n_step == 1) return;
    require_own_streams(content.rows);
    returns_.resize(content.config.columns[0].size / sizeof(float));
  }

  // Writes all but the observations, and lists those.
  std::vector<Read> run(std::span<const Id> ids) {
    constexpr size_t kAhead = 16;
    std::vector<Read> reads((size_t{wants_obs_} + wants_next_obs_) * ids.size());
    Read* end = reads.data();
    for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) prefetch_row(ids[i]);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) prefetch_row(ids[i + kAhead]);
      const size_t entry = IsPlain ? i : entries_[i];
      put(out_.ids, entry, ids[i]);
      put(out_.mask, entry, ids[i] != kNoId);
      if (ids[i] == kNoId) {
        pad(entry);
        continue;
      }
      const Row& last = write(ids[i], entry, end);
      if (IsPlain || steps_per_next_obs_ == 1) {
        list_next_obs(last, entry, end);
      } else if ((i + 1) % steps_per_next_obs_ == 0 || ids[i + 1] == kNoId) {
        list_next_obs(last, entry / steps_per_next_obs_, end);
      }
    }
    reads.resize(static_cast<size_t>(end - reads.data()));
    return reads;
  }

 private:
  void prefetch_row(Id id) const {
    if (id == kNoId) return;
    prefetch(reinterpret_cast<const Byte*>(&content_.rows[id]),
             std::min<size_t>(content_.rows.nbytes_each(), 128));
  }

  void pad(size_t i) {
    const std::vector<Field>& fields = content_.config.observations;
    for (size_t f = 0; f < out_.obs.size(); ++f) {
      put_zeros(out_.obs[f], i, {fields[f].size, windows_.transform(f, false)});
      if (steps_per_next_obs_ != 1) continue;
      put_zeros(out_.next_obs[f], i, {fields[f].size, windows_.transform(f, true)});
    }
    for (size_t c = 0; c < out_.columns.size(); ++c) {
      put_zeros(out_.columns[c], i, {columns_[c].size, windows_.column_transform(c)});
    }
    for (Byte* flags : {out_.terminated, out_.truncated, out_.is_first}) put(flags, i, false);
    if (steps_per_next_obs_ == 1) put(out_.open_end, i, false);
    put(out_.discount, i, 0.0f);
  }

  // An image of zeros is transformed as any other.
  void put_zeros(Byte* array, size_t i, Decoding::Shape shape) {
    if (!array) return;
    Byte* const to = array + i * shape.size;
    if (!shape.transform || shape.transform->keeps_zeros()) {
      std::memset(to, 0, shape.size);
      return;
    }
    if (const size_t size = shape.transform->input_size(); zeros_.size() < size) {
      zeros_ = {decoding_.held().allocate(size), size};
      std::memset(zeros_.data(), 0, size);
    }
    decoding_.add_bare(zeros_.data(), {0, to}, *shape.transform);
  }

  // Returns the last step of the return.
  const Row& write(Id id, size_t i, Read*& reads) {
    const Row& first = content_.rows[id];
    const Byte* stored = content_.rows.stored(first);
    for (size_t c = 0; c < out_.columns.size(); ++c) {
      const Columns::Column& column = columns_[c];
      if (!out_.columns[c]) continue;
      const Transform* transform = IsPlain ? nullptr : windows_.column_transform(c);
      Columns::copy(column, stored,
                    transform ? room_before(*transform, out_.columns[c], i)
                              : out_.columns[c] + i * column.size);
    }
    double discount = horizon_.gamma * content_.rows.discount(id);
    const Row& last = horizon_.n_step > 1 ? sum_rewards(id, i, discount) : first;
    const bool terminated = last.flags & Row::kTerminated;
    put(out_.terminated, i, terminated);
    put(out_.truncated, i, (last.flags & Row::kTruncated) != 0);
    put(out_.discount, i, terminated ? 0.0f : static_cast<float>(discount));
    put(out_.is_first, i, !first.follows());
    if (wants_obs_) *reads++ = {first.chunk, first.step, false, i};
    if (wants_obs_ || wants_next_obs_) content_.chunks.prefetch_slot(first.chunk);
    return last;
  }

  void list_next_obs(const Row& last, size_t i, Read*& reads) const {
    put(out_.open_end, i, last.is_open_end());
    if (wants_next_obs_)
      *reads++ = {last.chunk, static_cast<std::uint16_t>(last.step + 1), true, i};
  }

  // Where to copy an image of a column, which the decoding then transforms into its array.
  Byte* room_before(const Transform& transform, Byte* array, size_t i) {
    Byte* const room = decoding_.held().allocate(transform.input_size());
    const Target target{0, array + i * transform.output_size(), windows_.of(transform, i, false)};
    decoding_.add_bare(room, target, transform);
    return room;
  }

  // Sums in double precision, and returns the last step.
  const Row& sum_rewards(Id id, size_t i, double& discount) {
    const Rows& rows = content_.rows;
    const auto reward = [&](size_t k) { return load<float>(rows.stored(id) + k * sizeof(float)); };
    for (size_t k = 0; k < returns_.size(); ++k) returns_[k] = reward(k);
    for (size_t taken = 1; taken < horizon_.n_step; ++taken) {
      const Id next = rows.next_in_return(id);
      if (next == kNoId) break;
      id = next;
      for (size_t k = 0; k < returns_.size(); ++k) returns_[k] += discount * reward(k);
      discount *= horizon_.gamma * rows.discount(id);
      if (discount < std::numeric_limits<double>::min()) discount = 0;  // Subnormals are slow.
      signals_.check_now_and_then();
    }
    for (size_t k = 0; k < returns_.size(); ++k) {
      put(rewards_, i * returns_.size() + k, static_cast<float>(returns_[k]));
    }
    return rows[id];
  }

  const Content& content_;
  const std::span<const Columns::Column> columns_;
  Horizon horizon_;
  const Outputs out_;  // a copy, which the bytes that are written cannot alias
  const Entries entries_;
  const size_t steps_per_next_obs_;
  const Windows windows_;
  SignalWatch signals_;
  Decoding& decoding_;
  std::span<Byte> zeros_;
  const bool wants_obs_, wants_next_obs_;
  Byte* const rewards_;
  std::vector<double> returns_;
};

// The offsets of `next_obs` count along the episode's observations, from the one that ends the
// return. So the one before the first step's is that step's `obs`.
std::vector<Read> shifted_next_obs(const Rows& rows, std::span<const Id> ids, size_t n_step,
                                   const Shifted& group, Entries entries, SignalWatch signals) {
  if (n_step > 1) require_own_streams(rows);
  std::vector<Id> ends;
  ends.reserve(ids.size());
  for (const Id id : ids) ends.push_back(end_of_return(rows, id, n_step, signals));
  std::vector<Read> reads;
  reads.reserve(ids.size() * group.offsets.size());
  for (const auto [id, missing] : shifted_from(rows, ends, group.offsets, signals)) {
    const Row& row = rows[id];
    const bool is_first_obs = missing < 0;
    const size_t entry = entries[reads.size()];
    put(group.padded, entry, is_first_obs ? missing < -1 : missing > 0 || row.is_open_end());
    reads.push_back({row.chunk, static_cast<std::uint16_t>(row.step + !is_first_obs), true, entry});
  }
  return reads;
}

std::vector<Id> shifted_steps(const Rows& rows, std::span<const Id> ids, const Shifted& group,
                              Entries entries, SignalWatch signals) {
  std::vector<Id> steps;
  steps.reserve(ids.size() * group.offsets.size());
  for (const auto [id, missing] : shifted_from(rows, ids, group.offsets, signals)) {
    put(group.padded, entries[steps.size()], missing != 0);
    steps.push_back(id);
  }
  return steps;
}

// With returns, a sequence's `next_obs` run ahead of its `obs`. In order, they share their jobs.
void sort_each_sequence(std::vector<Read>& reads, size_t length, size_t steps_per_next_obs) {
  const auto sequence_of = [&](const Read& read) {
    return read.entry * (read.is_next ? steps_per_next_obs : 1) / length;
  };
  for (auto first = reads.begin(), end = first; first != reads.end(); first = end) {
    end = std::find_if(first, reads.end(),
                       [&](const Read& read) { return sequence_of(read) != sequence_of(*first); });
    std::sort(first, end, [](const Read& a, const Read& b) {
      return std::pair(a.chunk, a.observation) < std::pair(b.chunk, b.observation);
    });
  }
}

}  // namespace

Decoding gather(const Content& content, std::span<const Id> ids, Horizon horizon,
                const Request& request, std::span<const float> weights) {
  Decoding decoding(content.config.threads);
  decoding.held().keep(request.transforms);
  const auto pass_over = [&](const Outputs& outputs, size_t entries_per_id) {
    const size_t per_row = request.ids_per_row * entries_per_id;
    const size_t steps = request.has_only_last_next_obs ? request.length : 1;
    return Pass{outputs, {request.places, per_row}, steps, Windows(request, per_row, steps)};
  };
  const auto list = [&](const std::vector<Read>& reads, const Pass& pass) {
    JobLister(content, pass.outputs, pass.windows, request.is_deferred, decoding).run(reads);
  };
  // With one call, the gatherer is inlined and its members stay in registers.
  const auto read = [&](std::span<const Id> some, Horizon reach, const Pass& pass) {
    if (content.rows.columns().bytes_in_file() != 0) {
      ask_for_columns(content.rows, some, pass.outputs);
    }
    const bool is_plain =
        !request.transforms && request.places.empty() && pass.steps_per_next_obs == 1;
    std::vector<Read> reads =
        is_plain ? RowGatherer<true>(content, reach, pass, request.signals, decoding).run(some)
                 : RowGatherer<false>(content, reach, pass, request.signals, decoding).run(some);
    if (request.length > 1 && reach.n_step > 1) {
      sort_each_sequence(reads, request.length, pass.steps_per_next_obs);
    }
    list(reads, pass);
  };
  const Pass as_drawn = pass_over(request.outputs, request.length);
  for (size_t i = 0; request.outputs.weight && i < weights.size(); ++i) {
    put(request.outputs.weight, as_drawn.entries[i], weights[i]);
  }
  read(ids, horizon, as_drawn);
  for (const Shifted& group : request.shifted) {
    const Pass pass = pass_over(group.outputs, group.offsets.size());
    const SignalWatch signals = request.signals;
    if (Outputs::wants_any(group.outputs.next_obs)) {
      list(shifted_next_obs(content.rows, ids, horizon.n_step, group, pass.entries, signals), pass);
    } else {
      read(shifted_steps(content.rows, ids, group, pass.entries, signals), {1, horizon.gamma},
           pass);
    }
  }
  if (request.is_deferred) return decoding;
  decoding.run();
  return Decoding();
}

}  // namespace fastframes
