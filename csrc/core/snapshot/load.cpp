// A checksum shows only that a file is as it was written, so nothing in it is trusted.
#include <cmath>

#include "snapshot/snapshot.hpp"
#include "snapshot/track_io.hpp"
#include "support/errors.hpp"

namespace fastframes {

class Loader {
 public:
  Loader(Replay& replay, BlockReader& in, const Loading& loading)
      : replay_(replay),
        store_(replay.store_),
        in_(in),
        loading_(loading),
        tracks_(store_.frames().finders().size()) {}

  void run() {
    const size_t saved_capacity =
        loading_.saved_capacity ? loading_.saved_capacity : replay_.config().capacity;
    const Id first = in_.get<Id>();
    const size_t count = in_.expect(in_.get<uint64_t>(), 5 + store_.rows().columns().nbytes());
    expect_intact(first >= 0 && first < Id{1} << 62, "its first id is out of range");
    expect_intact(count <= saved_capacity, "it holds more than its capacity");
    total_ = in_.bytes_left() + (loading_.file ? 0 : in_.frames_end());
    replay_.random_.state = in_.get<uint64_t>();
    const double largest = replay_.sampler_.largest_weight_ = in_.get<double>();
    expect_intact(largest >= 1 && largest <= Sampler::kMaxWeight, "a priority is out of range");
    for (LayoutFinder& finder : store_.frames().finders()) {
      finder.state = {get_layout(in_, finder), in_.get<uint32_t>(), in_.get<uint32_t>(),
                      in_.get<uint32_t>()};
    }
    if (loading_.file) {
      store_.rows() = Rows(Columns(replay_.config().columns, /*leaves_large_in_file=*/true));
      if (store_.rows().columns().bytes_in_file() != 0) store_.rows().keep(loading_.file);
    }
    store_.rows().restart_at(first);
    for (size_t i = 0; i < count; ++i) get_row();
    for (uint32_t slot = 0; slot < progress_.size(); ++slot) {
      expect_intact(is_complete(slot), "a chunk has more steps than rows");
    }
    if (replay_.sampler_.priorities_) get_priorities(*replay_.sampler_.priorities_, largest);
    for (size_t i = 0; loading_.drops_priorities && i < count; ++i) in_.get<double>();
    const size_t senders = in_.version() < 2 ? 0 : in_.expect(in_.get<uint64_t>(), 36);
    for (size_t i = 0; i < senders; ++i) get_sender();
    while (store_.rows().size() > replay_.config().capacity) store_.evict();
    replay_.sampler_.finish_add();
  }

 private:
  struct Progress {
    Id last;  // its stream's step that was read last
    uint32_t next_step, steps;
  };

  bool is_complete(uint32_t slot) const {
    return progress_[slot].next_step == progress_[slot].steps;
  }

  void get_chunk() {
    const Id stream = in_.get<Id>();
    const auto steps = in_.get<uint32_t>(), first_step = in_.get<uint32_t>();
    const bool sealed = in_.get_bool();
    expect_intact(stream >= 0 || (sealed && in_.version() >= 2), "a stream is negative");
    expect_intact(first_step < steps && steps <= Chunk::kMaxSteps,
                  "a chunk has an impossible number of steps");
    views_.clear();
    Extents extents(loading_.file ? tracks_.size() : 0);
    for (size_t f = 0; f < tracks_.size(); ++f) {
      if (loading_.file) {
        views_.push_back(get_track_in_file(in_, store_.frames().finders()[f], steps + size_t{1},
                                           loading_.file, tracks_[f], extents[f]));
        continue;
      }
      get_track(in_, store_.frames().finders()[f], steps + size_t{1}, tracks_[f]);
      if (sealed) tracks_[f].simplify();
      views_.push_back(tracks_[f].view());
    }
    const Id last = store_.last_of(stream);
    if (last != kNoId) {
      const uint32_t before = store_.rows()[last].chunk;
      expect_intact(is_complete(before) && store_.frames().chunks()[before].is_sealed(),
                    "two chunks of a stream overlap");
    }
    progress_.push_back({last, first_step, steps});
    if (sealed || loading_.file) {
      store_.frames().chunks().insert_sealed(stream, steps, views_, total_, std::move(extents));
    } else {
      auto chunk = std::make_unique<Chunk>(Chunk{stream, steps, false, tracks_});
      store_.frames().chunks().recount(store_.frames().chunks().insert(chunk));
    }
  }

  void get_row() {
    Rows& rows = store_.rows();
    const Id id = rows.end();
    const auto slot = in_.get<uint32_t>();
    const bool is_first = slot == progress_.size();
    if (is_first) get_chunk();
    expect_intact(slot < progress_.size() && !is_complete(slot), "a row has no place in a chunk");
    auto& [last, next_step, steps] = progress_[slot];
    Row& row = rows.stage(id);
    row.chunk = slot;
    row.step = static_cast<std::uint16_t>(next_step++);
    row.to_previous = last == kNoId ? 0 : static_cast<uint32_t>(id - last);
    const auto [flags, discount] = get_flags(in_);
    row.flags = flags;
    rows.set_discount(id, discount);
    expect_intact(!row.follows() || last == kNoId || !rows[last].ended(),
                  "a step follows an episode's end");
    get_columns(rows.columns(), row.payload());
    rows.commit();
    last = id;
    // Between these two rows, the stream is looked up only to find that its chunk is unfinished.
    if (is_first || next_step == steps) store_.make_last(store_.frames().chunks()[slot].stream, id);
  }

  void get_columns(const Columns& columns, Byte* stored) {
    if (columns.bytes_in_file() == 0) return in_.read(stored, columns.nbytes());
    for (const Columns::Column& column : columns.all()) {
      get_column(in_, column, loading_.file.get(), stored, value_memory_);
    }
  }

  void get_priorities(SumTree& tree, double largest) {
    const Rows& rows = store_.rows();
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
    const size_t runs = in_.expect(in_.get<uint32_t>(), 2 * sizeof(uint64_t));
    bool intact = 0 <= sender.unbroken_from && sender.unbroken_from < sender.end &&
                  sender.end <= store_.rows().end() && !replay_.senders_.find(sender.identity);
    for (uint64_t i = 0, least = 0; i < runs; ++i) {
      const auto first = in_.get<uint64_t>(), end = in_.get<uint64_t>();
      intact &= least <= first && first < end && end <= Sender::kMaxNumber;
      sender.taken.emplace_hint(sender.taken.end(), first, end);
      least = end + 1;
    }
    expect_intact(intact && sender.has_taken(sender.last_number), "a writer's record is invalid");
    Senders::Entry entry(std::move(sender));
    replay_.senders_.put(entry);
  }

  Replay& replay_;
  Store& store_;
  BlockReader& in_;
  const Loading& loading_;
  size_t total_ = 0;                // about what the chunks will take
  std::vector<Progress> progress_;  // per chunk
  std::vector<Track> tracks_;       // of the chunk being read
  std::vector<TrackView> views_;
  ByteVector value_memory_;
};

std::unique_ptr<Replay> load(Config config, BlockReader& reader, const Loading& loading) {
  auto replay = std::make_unique<Replay>(std::move(config), 0);
  Loader(*replay, reader, loading).run();
  return replay;
}

}  // namespace fastframes
