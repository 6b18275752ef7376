// A checksum shows only that a file is as it was written, so nothing in it is trusted.
#include <cmath>

#include "snapshot/snapshot.hpp"
#include "snapshot/track_io.hpp"
#include "support/errors.hpp"

namespace fastframes {

class Loader {
 public:
  Loader(Replay& replay, BlockReader& in)
      : replay_(replay), store_(replay.store_), in_(in), file_size_(in.bytes_left()) {}

  void run() {
    const Id first = in_.get<Id>();
    const size_t count = in_.expect(in_.get<uint64_t>(), 5 + store_.rows_.column_bytes());
    expect_intact(first >= 0 && first < Id{1} << 62, "its first id is out of range");
    expect_intact(count <= replay_.config().capacity, "it holds more than its capacity");
    replay_.random_.state = in_.get<uint64_t>();
    const double largest = replay_.sampler_.largest_weight_ = in_.get<double>();
    expect_intact(largest >= 1 && largest <= Sampler::kMaxWeight, "a priority is out of range");
    for (LayoutFinder& finder : store_.finders_) {
      finder.state = {get_layout(in_, finder), in_.get<uint32_t>(), in_.get<uint32_t>(),
                      in_.get<uint32_t>()};
    }
    store_.rows_.restart_at(first);
    for (size_t i = 0; i < count; ++i) get_row();
    for (uint32_t slot = 0; slot < progress_.size(); ++slot) {
      expect_intact(is_complete(slot), "a chunk has more steps than rows");
    }
    if (replay_.sampler_.priorities_) get_priorities(*replay_.sampler_.priorities_, largest);
    if (in_.version() < 2) return;
    for (size_t left = in_.expect(in_.get<uint64_t>(), 36); left != 0; --left) get_sender();
  }

 private:
  struct Progress {
    Store::Stream* stream;
    uint32_t next_step;
  };

  bool is_complete(uint32_t slot) const {
    return progress_[slot].next_step == store_.chunks_[slot].steps;
  }

  void get_chunk() {
    Chunk chunk;
    chunk.stream = in_.get<Id>();
    chunk.steps = in_.get<uint32_t>();
    const auto first_step = in_.get<uint32_t>();
    chunk.sealed = in_.get_bool();
    expect_intact(chunk.stream >= 0 || (chunk.sealed && in_.version() >= 2),
                  "a stream is negative");
    expect_intact(first_step < chunk.steps && chunk.steps <= Chunk::kMaxSteps,
                  "a chunk has an impossible number of steps");
    const auto allocate = [&](size_t size) {
      return chunk.sealed ? store_.chunks_.allocate(size, file_size_) : ByteVector(size);
    };
    chunk.tracks.reserve(store_.finders_.size());
    for (const LayoutFinder& finder : store_.finders_) {
      chunk.tracks.push_back(get_track(in_, finder, chunk.steps + size_t{1}, allocate));
    }
    Store::Stream& stream = store_.streams_[chunk.stream];
    if (stream.last != kNoId) {
      const uint32_t before = store_.rows_[stream.last].chunk;
      expect_intact(first_step == 0 && is_complete(before) && store_.chunks_[before].sealed,
                    "two chunks of a stream overlap");
    }
    progress_.push_back({&stream, first_step});
    store_.chunks_.recount(store_.chunks_.insert(std::make_shared<Chunk>(std::move(chunk))));
  }

  void get_row() {
    Rows& rows = store_.rows_;
    const Id id = rows.end();
    const auto slot = in_.get<uint32_t>();
    if (slot == progress_.size()) get_chunk();
    expect_intact(slot < progress_.size() && !is_complete(slot), "a row has no place in a chunk");
    auto& [stream, next_step] = progress_[slot];
    Row& row = rows.stage(id);
    row.chunk = slot;
    row.step = static_cast<std::uint16_t>(next_step++);
    row.to_previous = stream->last == kNoId ? 0 : static_cast<uint32_t>(id - stream->last);
    row.flags = in_.get<Byte>();
    expect_intact(row.flags < 2 * Row::kFollows, "a row has an unknown flag");
    expect_intact(!row.follows() || stream->last == kNoId || !rows[stream->last].ended(),
                  "a step follows an episode's end");
    in_.read(row.columns(), rows.column_bytes());
    stream->last = id;
    rows.commit();
  }

  void get_priorities(SumTree& tree, double largest) {
    const Rows& rows = store_.rows_;
    tree.restart_at(rows.first());
    tree.reserve(rows.end());
    tree.slide(rows.first(), rows.end());
    for (Id id = rows.first(); id < rows.end(); ++id) {
      const double weight = tree.leaf(id) = in_.get<double>();
      expect_intact(!std::signbit(weight) && weight <= largest, "a priority is out of range");
    }
    tree.rebuild();
  }

  void get_sender() {
    Sender sender{in_.get<uint64_t>(), in_.get<uint64_t>(), in_.get<Id>(), in_.get<Id>()};
    sender.taken.resize(in_.expect(in_.get<uint32_t>(), sizeof(Sender::Run)));
    bool intact = sender.taken.size() <= Sender::kMaxRuns && 0 <= sender.unbroken_from &&
                  sender.unbroken_from < sender.end && sender.end <= store_.rows_.end() &&
                  !replay_.senders_.find(sender.identity);
    uint64_t least = 0;
    for (Sender::Run& run : sender.taken) {
      run = {in_.get<uint64_t>(), in_.get<uint64_t>()};
      intact &= least <= run.first && run.first < run.end && run.end <= Sender::kMaxNumber;
      least = run.end + 1;
    }
    expect_intact(intact && sender.has_taken(sender.last_number), "a writer's record is invalid");
    Senders::Entry entry(std::move(sender));
    replay_.senders_.put(entry);
  }

  Replay& replay_;
  Store& store_;
  BlockReader& in_;
  size_t file_size_;
  std::vector<Progress> progress_;  // per chunk
};

std::unique_ptr<Replay> load(Config config, BlockReader& reader) {
  auto replay = std::make_unique<Replay>(std::move(config), 0);
  Loader(*replay, reader).run();
  return replay;
}

}  // namespace fastframes
