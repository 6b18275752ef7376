#include "snapshot/snapshot.hpp"
#include "snapshot/track_io.hpp"

namespace fastframes {
namespace {

// Make and destroy it under the buffer's mutex: Pages::unshare goes by the count of owners.
struct Snapshot {
  explicit Snapshot(Replay& replay)
      : content(replay.store().content()),
        random(replay.random()),
        largest_weight(replay.sampler().largest_weight()),
        senders(replay.senders().oldest_first()) {
    for (const LayoutFinder& finder : replay.store().finders()) {
      finders.push_back({finder.layout().shape, finder.state});
    }
    const Rows& rows = content.rows;
    if (const SumTree* priorities = replay.sampler().priorities()) {
      weights.reserve(rows.size());
      for (Id id = rows.first(); id < rows.end(); ++id) weights.push_back((*priorities)[id]);
    }
  }

  Content content;
  Random random;
  double largest_weight;
  std::list<Sender> senders;
  std::vector<std::pair<StackShape, LayoutFinder::State>> finders;
  std::vector<double> weights;
};

void put_chunk(BlockWriter& out, const ChunkView& chunk, uint32_t first_step, size_t fields) {
  out.put(chunk.stream);
  out.put(chunk.steps);
  out.put(first_step);
  out.put<Byte>(chunk.is_sealed());
  for (size_t f = 0; f < fields; ++f) put_track(out, chunk.track(f));
}

void put_sender(BlockWriter& out, const Sender& sender) {
  out.put(sender.identity);
  out.put(sender.last_number);
  out.put(sender.unbroken_from);
  out.put(sender.end);
  out.put(static_cast<uint32_t>(sender.taken.size()));
  for (const Sender::Run& run : sender.taken) out.put(run.first), out.put(run.end);
}

// Of a row, this reads only what `add` never changes afterwards and `update` unshares first.
void put_snapshot(BlockWriter& out, const Snapshot& snapshot) {
  const auto& [config, rows, chunks] = snapshot.content;
  out.put(rows.first());
  out.put<uint64_t>(rows.size());
  out.put(snapshot.random.state);
  out.put(snapshot.largest_weight);
  for (const auto& [shape, state] : snapshot.finders) {
    put_layout(out, shape);
    for (const uint32_t value : {state.trust, state.wait, state.pause}) out.put(value);
  }
  // Chunks are numbered as rows first name them, and each comes right before that row.
  constexpr uint32_t kUnwritten = ~uint32_t{0};
  std::vector<uint32_t> numbers(chunks.slot_count(), kUnwritten);
  uint32_t written = 0;
  for (Id id = rows.first(); id < rows.end(); ++id) {
    const Row& row = rows[id];
    const bool is_new = numbers[row.chunk] == kUnwritten;
    if (is_new) numbers[row.chunk] = written++;
    out.put(numbers[row.chunk]);
    if (is_new) put_chunk(out, chunks[row.chunk], row.step, config.observations.size());
    out.put(static_cast<Byte>(row.flags));
    out.write(row.columns(), rows.column_bytes());
  }
  out.write(snapshot.weights.data(), snapshot.weights.size() * sizeof(double));
  out.put<uint64_t>(snapshot.senders.size());
  for (const Sender& sender : snapshot.senders) put_sender(out, sender);
}

}  // namespace

void save(Replay& replay, BlockWriter& writer) {
  const auto release = [&](Snapshot* snapshot) {
    const std::lock_guard lock(replay.mutex());
    delete snapshot;
  };
  const auto take = [&] {
    const std::lock_guard lock(replay.mutex());
    return new Snapshot(replay);
  };
  const std::unique_ptr<Snapshot, decltype(release)> snapshot(take(), release);
  put_snapshot(writer, *snapshot);
}

}  // namespace fastframes
