// The frames come first, and then the index that says where they are. So a file can be written as
// its frames arrive, and opened without reading them.
#include "replay/store/exporter.hpp"
#include "snapshot/snapshot.hpp"
#include "snapshot/track_io.hpp"

namespace fastframes {
namespace {

// Make and destroy it under the buffer's mutex.
struct Snapshot {
  explicit Snapshot(Replay& replay)
      : copy(replay.store().content()),
        random(replay.random()),
        largest_weight(replay.sampler().largest_weight()),
        senders(replay.senders().oldest_first()) {
    for (const LayoutFinder& finder : replay.store().finders()) {
      finders.push_back({finder.layout().shape, finder.state});
    }
    const Rows& rows = copy.content().rows;
    if (const SumTree* priorities = replay.sampler().priorities()) {
      weights.reserve(rows.size());
      for (Id id = rows.first(); id < rows.end(); ++id) weights.push_back((*priorities)[id]);
    }
    if (const Spill* spill = replay.store().chunks().spill()) spilled_to = spill->end();
  }

  ContentCopy copy;
  Random random;
  double largest_weight;
  std::list<Sender> senders;
  std::vector<std::pair<StackShape, LayoutFinder::State>> finders;
  std::vector<double> weights;
  uint64_t spilled_to = Spill::kFirstOffset;
};

void put_sender(BlockWriter& out, const Sender& sender) {
  out.put(sender.identity);
  out.put(sender.last_number);
  out.put(sender.unbroken_from);
  out.put(sender.end);
  out.put(static_cast<uint32_t>(sender.taken.size()));
  for (const auto& [first, end] : sender.taken) out.put(first), out.put(end);
}

class Saver {
 public:
  Saver(const Snapshot& snapshot, const FileSink& file)
      : snapshot_(snapshot),
        content_(snapshot.copy.content()),
        file_(file),
        end_(file.has_spilled_frames ? snapshot.spilled_to : Spill::kFirstOffset) {}

  // Returns where they end.
  uint64_t put_frames() {
    file_.seek(end_);
    Exporter exporter(content_);
    for (Id id = content_.rows.first(); id < content_.rows.end(); ++id) {
      if (!exporter.place(id).is_first) continue;
      for (size_t f = 0; f < content_.config.observations.size(); ++f) {
        const TrackView track = exporter.chunk().track(f);
        if (track.data.size() >= Extent::kSmallest) put_data(track);
      }
    }
    return end_;
  }

  void put_index(BlockWriter& out) {
    const Rows& rows = content_.rows;
    out.put(rows.first());
    out.put<uint64_t>(rows.size());
    out.put(snapshot_.random.state);
    out.put(snapshot_.largest_weight);
    for (const auto& [shape, state] : snapshot_.finders) {
      put_layout(out, shape);
      for (const uint32_t value : {state.trust, state.wait, state.pause}) out.put(value);
    }
    Exporter exporter(content_);
    rows.columns().prepare();
    for (Id id = rows.first(); id < rows.end(); ++id) {
      const Exporter::Place place = exporter.place(id);
      out.put(place.chunk);
      if (place.is_first) put_chunk(out, exporter.chunk(), place.step);
      put_flags(out, rows, id);
      out.write(rows.columns().values(rows.stored(id), fetched_), rows.columns().nbytes());
    }
    out.write(snapshot_.weights.data(), snapshot_.weights.size() * sizeof(double));
    out.put<uint64_t>(snapshot_.senders.size());
    for (const Sender& sender : snapshot_.senders) put_sender(out, sender);
  }

 private:
  void put_data(const TrackView& track) {
    const bool is_there = file_.has_spilled_frames && track.extent;
    written_.push_back(
        {is_there ? track.extent->offset : end_, checksums_of(track), count_records(track)});
    if (is_there) return;
    file_.write(fetch_all(track, fetched_).data.data(), track.data.size());
    end_ += track.data.size();
  }

  void put_chunk(BlockWriter& out, const ChunkView& chunk, uint32_t first_step) {
    out.put(chunk.stream);
    out.put(chunk.steps);
    out.put(first_step);
    out.put<Byte>(chunk.is_sealed());
    for (size_t f = 0; f < content_.config.observations.size(); ++f) {
      const TrackView track = chunk.track(f);
      put_track(out, track, track.data.size() >= Extent::kSmallest ? &written_[next_++] : nullptr);
    }
  }

  const Snapshot& snapshot_;
  const Content& content_;
  const FileSink& file_;
  uint64_t end_;
  std::vector<DataPlace> written_;  // in the order of the index
  size_t next_ = 0;
  ByteVector fetched_;
};

}  // namespace

void save(Replay& replay, const FileSink& file, const std::function<void(BlockWriter&)>& describe) {
  const auto release = [&](Snapshot* snapshot) {
    const std::lock_guard lock(replay.mutex());
    delete snapshot;
  };
  const auto take = [&] {
    const std::lock_guard lock(replay.mutex());
    return new Snapshot(replay);
  };
  const std::unique_ptr<Snapshot, decltype(release)> snapshot(take(), release);
  Saver saver(*snapshot, file);
  const uint64_t end = saver.put_frames();
  file.seek(0);
  BlockWriter out(file.write);
  if (end != Spill::kFirstOffset) {
    out.announce_frames(end);
    file.seek(end);
  }
  describe(out);
  saver.put_index(out);
  out.finish();
}

}  // namespace fastframes
