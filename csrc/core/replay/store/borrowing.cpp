#include "replay/store/borrowing.hpp"

#include <stdexcept>
#include <unordered_map>

#include "replay/store/stream_names.hpp"

namespace fastframes {
namespace {

// Columns up to this size are copied, which spares each read of them a cache miss.
constexpr size_t kLargestCopied = 64;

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

uint32_t share_chunk(Chunks& own, const Chunks& theirs, uint32_t slot, const FieldOrder& order,
                     Id stream) {
  const ChunkView chunk = theirs[slot];
  Extents extents(order.observations.size());
  std::vector<TrackView> tracks(extents.size());
  for (size_t f = 0; f < tracks.size(); ++f) {
    TrackView& track = tracks[order.observations[f]] = chunk.track(f);
    extents[order.observations[f]] = share_data(theirs, slot, track);
  }
  return own.insert_sealed(stream, chunk.steps, tracks, 0, std::move(extents));
}

}  // namespace

void borrow_rows(Store& store, const Store& source, const FieldOrder& order,
                 std::span<const Id> ids, bool is_only_source) {
  Rows& rows = store.rows();
  const Rows& theirs = source.rows();
  const Columns& columns = theirs.columns();
  if (rows.size() == 0) {
    const bool shares = is_only_source && columns.stored_bytes() > kLargestCopied &&
                        std::is_sorted(order.columns.begin(), order.columns.end());
    rows = Rows(Columns(store.config().columns, columns.bytes_in_file() != 0), shares);
    for (size_t f = 0; f < order.observations.size(); ++f) {
      store.frames().finders()[order.observations[f]].state = source.finders()[f].state;
    }
  } else if (rows.shares_columns() || rows.columns().bytes_in_file() != columns.bytes_in_file()) {
    throw std::invalid_argument("these rows cannot be borrowed");
  }
  rows.borrow_from(theirs, ids.size());

  std::unordered_map<Id, Id> names;
  std::unordered_map<uint32_t, uint32_t> slots;
  Random random{static_cast<uint64_t>(rows.end())};
  const Id first = rows.end();
  for (const Id id : ids) {
    const Row& lent = theirs[id];
    const auto [slot, is_new] = slots.try_emplace(lent.chunk);
    if (is_new) {
      const Id stream = source.chunks()[lent.chunk].stream;
      const auto [name, is_new_stream] = names.try_emplace(stream, stream);
      if (is_new_stream && store.last_of(stream) != kNoId) {
        name->second = unused_stream(store, random);
      }
      slot->second =
          share_chunk(store.frames().chunks(), source.chunks(), lent.chunk, order, name->second);
    }

    const Id own = rows.end();
    Row& row = rows.stage(own);
    row = {slot->second, 0, 0, lent.step, lent.flags, 0};
    rows.set_discount(own, theirs.discount(id));
    if (rows.shares_columns()) rows.share_columns(own, theirs, id);
    for (size_t c = 0; c < order.columns.size() && !rows.shares_columns(); ++c) {
      const Columns::Column& column = columns.all()[c];
      copy_value(row.payload() + rows.columns().all()[order.columns[c]].offset,
                 theirs.stored(id) + column.offset, column.stored_size());
    }
    const Id previous = store.make_last(store.chunks()[row.chunk].stream, own);
    if (previous != kNoId) {
      row.to_previous = static_cast<uint32_t>(own - previous);
      const bool skips = previous < first || ids[static_cast<size_t>(previous - first)] !=
                                                 theirs.previous(id, Within::kStream);
      if (skips) row.set(Row::kFollows, false), row.set(Row::kAfterGap, true);
    }
    rows.commit();
  }
}

}  // namespace fastframes
