// Making a dataset out of other stores' rows. Frames are shared, and not copied.
#include <unordered_map>

#include "replay/store.hpp"

namespace fastframes {
namespace {

// Makes `track`, of the chunk in `slot`, one whose data is an extent, if that is worth it.
std::shared_ptr<const Extent> share_data(const Chunks& chunks, uint32_t slot, TrackView& track) {
  if (track.extent) return track.extent->shared_from_this();
  if (chunks[slot].loose || track.data.size() < Extent::kSmallest) return nullptr;
  const auto extent = std::make_shared<Extent>();
  extent->data = track.data.data();
  extent->owner = chunks.owner(slot);
  track.extent = extent.get();
  return extent;
}

}  // namespace

Id Store::unused_stream(Random& random) const {
  for (;;) {  // Negative names are apart from those of `add`.
    const auto name = static_cast<Id>(random.next() | uint64_t{1} << 63);
    if (last_of(name) == kNoId) return name;
  }
}

void Store::borrow(const Store& source, const FieldOrder& order, std::span<const Id> ids) {
  const auto& [their_config, their_rows, their_chunks, is_subset] = source.content();
  content_.is_subset |= is_subset || ids.size() != their_rows.size();
  for (size_t f = 0; f < finders_.size() && rows_.size() == 0; ++f) {
    finders_[order.observations[f]].state = source.finders_[f].state;
  }
  const ColumnOrder columns(their_config, order);
  std::unordered_map<Id, Id> names;
  std::unordered_map<uint32_t, uint32_t> slots;
  Random random{static_cast<uint64_t>(rows_.end())};
  const Id first = rows_.end();
  for (const Id id : ids) {
    const Row& theirs = their_rows[id];
    const auto [slot, is_new] = slots.try_emplace(theirs.chunk);
    if (is_new) {
      const ChunkView chunk = their_chunks[theirs.chunk];
      const auto [name, is_new_stream] = names.try_emplace(chunk.stream, chunk.stream);
      if (is_new_stream && last_of(chunk.stream) != kNoId) name->second = unused_stream(random);
      Extents extents(finders_.size());
      views_.resize(finders_.size());
      for (size_t f = 0; f < finders_.size(); ++f) {
        TrackView& track = views_[order.observations[f]] = chunk.track(f);
        extents[order.observations[f]] = share_data(their_chunks, theirs.chunk, track);
      }
      slot->second =
          chunks_.insert_sealed(name->second, chunk.steps, views_, 0, std::move(extents));
    }

    const Id own = rows_.end();
    Row& row = rows_.stage(own);
    row = {slot->second, 0, 0, theirs.step, theirs.flags, 0};
    rows_.set_discount(own, their_rows.discount(id));
    columns.copy(theirs.columns(), row.columns());
    const Id previous = make_last(chunks_[row.chunk].stream, own);
    if (previous != kNoId) {
      row.to_previous = static_cast<uint32_t>(own - previous);
      const bool skips = previous < first || ids[static_cast<size_t>(previous - first)] !=
                                                 their_rows.previous(id, Within::kStream);
      if (skips) row.set(Row::kFollows, false), row.set(Row::kAfterGap, true);
    }
    rows_.commit();
  }
}

}  // namespace fastframes
