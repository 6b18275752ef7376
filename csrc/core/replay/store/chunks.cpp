// A packed chunk is only ever in memory. With its slot, one of four floats takes 15 bytes more
// than its frames.
//
//   u8, varint  its steps less one, and its stream
//   u32 each    where each track after the first starts, counted from the first; the last first
//   bytes       the packed tracks
#include "replay/store/chunks.hpp"

#include "support/errors.hpp"
#include "support/varint.hpp"

namespace fastframes {
namespace {

// Decoding reads a little past a record. With padding of its own, a chunk can be decoded on one
// thread while another packs the next behind it.
template <class TrackAt>
size_t packed_chunk_size(Id stream, size_t fields, TrackAt track_at,
                         size_t (&size_of)(const TrackView&)) {
  size_t size = 1 + varint_size(static_cast<uint64_t>(stream)) + 4 * (fields - 1), padding = 0;
  for (size_t f = 0; f < fields; ++f) {
    const TrackView track = track_at(f);
    size += size_of(track);
    if (!track.plain) padding = kPadding;
  }
  return size + padding;
}

// It is the same wherever the data lies, so that a buffer that spills evicts as one that does not.
size_t sealed_nbytes(const ChunkView& chunk, size_t fields) {
  return sizeof(Arena::Place) +
         packed_chunk_size(
             chunk.stream, fields, [&](size_t f) { return chunk.track(f); }, whole_packed_size);
}

}  // namespace

size_t Chunk::frame_bytes() const {
  size_t total = 0;
  for (const Track& track : tracks) total += track.data.size();
  return total;
}

size_t Chunk::nbytes() const {
  if (sealed) return sealed_nbytes(ChunkView(*this), tracks.size());
  size_t total = frame_bytes() + overhead(tracks.size());
  for (const Track& track : tracks) total += 4 * (track.index.size() + track.starts.size());
  return total;
}

size_t Chunk::working_bytes() const {
  size_t total = 0;
  if (sealed) return total;
  for (const Track& track : tracks) total += TrackWriter::nbytes(track);
  return total;
}

ChunkView::ChunkView(const Chunk& chunk)
    : stream(chunk.stream), steps(chunk.steps), loose(&chunk) {}

ChunkView::ChunkView(const Byte* packed, size_t fields) {
  steps = *packed++ + 1u;
  stream = static_cast<Id>(get_varint(packed));
  first_track_ = packed + 4 * (fields - 1);
}

Chunks::Chunks(const Chunks& other)
    : fields_(other.fields_),
      arena_(other.arena_),
      extents_(other.extents_),
      slots_(other.slots_),
      totals_(other.totals_) {
  loose_.reserve(other.loose_.size());
  for (const auto& [chunk, slot, counted] : other.loose_) {
    Chunk copy{chunk->stream, chunk->steps, chunk->sealed, chunk->tracks};
    loose_.push_back({std::make_unique<Chunk>(std::move(copy)), slot, counted});
  }
}

Chunk* Chunks::open(uint32_t slot) {
  const Arena::Place place = slots_[slot];
  Chunk* chunk = place.segment == kLoose ? loose_[place.offset].chunk.get() : nullptr;
  return chunk && !chunk->sealed ? chunk : nullptr;
}

void Chunks::prefetch_header(uint32_t slot) const {
  const Arena::Place place = slots_[slot];
  place.segment == kLoose ? prefetch(loose_[place.offset].chunk.get()) : prefetch(arena_[place]);
}

size_t Chunks::nbytes(uint32_t slot) const {
  const ChunkView chunk = (*this)[slot];
  return chunk.loose ? chunk.loose->nbytes() : sealed_nbytes(chunk, fields_);
}

void Chunks::reserve_slot() {
  if (first_free_ != kFree) return;
  slots_.push_back({kFree, kFree});
  first_free_ = slot_count() - 1;
}

uint32_t Chunks::take_slot(Arena::Place place) noexcept {
  return std::exchange(first_free_, std::exchange(slots_[first_free_], place).offset);
}

uint32_t Chunks::insert(std::unique_ptr<Chunk>& chunk) {
  reserve_slot();
  loose_.push_back({nullptr, first_free_});
  loose_.back().chunk = std::move(chunk);
  return take_slot({kLoose, static_cast<uint32_t>(loose_.size() - 1)});
}

uint32_t Chunks::insert_sealed(Id stream, uint32_t steps, std::span<const TrackView> tracks,
                               size_t total, Extents extents) {
  reserve_slot();
  views_.assign(tracks.begin(), tracks.end());
  return take_slot(pack(first_free_, stream, steps, total, std::move(extents)));
}

Arena::Place Chunks::pack(uint32_t slot, Id stream, uint32_t steps, size_t total, Extents extents) {
  for (size_t f = 0; spill_ && f < fields_; ++f) {
    if (views_[f].extent || views_[f].data.size() < Extent::kSmallest) continue;
    extents.resize(fields_);
    extents[f] = spill_->write(views_[f], std::max(total, nbytes()));
    views_[f].extent = extents[f].get();
  }
  std::shared_ptr<const Extents> kept;
  if (std::any_of(extents.begin(), extents.end(), [](const auto& extent) { return extent; })) {
    kept = std::make_shared<const Extents>(std::move(extents));
    if (extents_.size() <= slot) extents_.resize(slot + size_t{1});
  }
  const size_t size =
      packed_chunk_size(stream, fields_, [&](size_t f) { return views_[f]; }, packed_size);
  expect_intact(size <= UINT32_MAX, "a chunk is too large");
  const Arena::Place place = arena_.allocate(size, std::max(spill_ ? 0 : total, arena_bytes_));
  if (kept) extents_[slot] = std::move(kept);
  Byte* to = arena_[place];
  *to++ = static_cast<Byte>(steps - 1);
  put_varint(to, static_cast<uint64_t>(stream));
  Byte* const first_track = to += 4 * (fields_ - 1);
  for (size_t f = 0; f < fields_; ++f) {
    if (f != 0) store(first_track - 4 * f, static_cast<uint32_t>(to - first_track));
    to = pack_track(views_[f], to);
  }
  totals_.nbytes += sealed_nbytes({arena_[place], fields_}, fields_);
  arena_bytes_ += size;
  return place;
}

void Chunks::count(Loose& loose, Totals now) noexcept {
  const Totals before = std::exchange(loose.counted, now);
  totals_.nbytes += now.nbytes - before.nbytes;
  totals_.open += now.open - before.open;
  totals_.working += now.working - before.working;
  totals_.cached += now.cached - before.cached;
}

void Chunks::recount(uint32_t slot) noexcept {
  if (slots_[slot].segment != kLoose) return;
  Loose& loose = loose_[slots_[slot].offset];
  const Chunk& chunk = *loose.chunk;
  const size_t working = chunk.working_bytes();
  count(loose, {chunk.nbytes(), !chunk.sealed, working, chunk.writers.empty() ? 0 : working});
}

void Chunks::drop_loose(uint32_t place) noexcept {
  count(loose_[place], {});
  if (place + size_t{1} != loose_.size()) {
    loose_[place] = std::move(loose_.back());
    slots_[loose_[place].slot].offset = place;
  }
  loose_.pop_back();
}

void Chunks::pack_loose(uint32_t slot) {
  Chunk& chunk = *loose_[slots_[slot].offset].chunk;
  views_.clear();
  for (Track& track : chunk.tracks) {
    track.simplify();
    views_.push_back(track.view());
  }
  const Arena::Place packed = pack(slot, chunk.stream, chunk.steps, 0, {});
  drop_loose(std::exchange(slots_[slot], packed).offset);
}

void Chunks::pack_leftovers() {
  for (size_t i = loose_.size(); i-- != 0 && loose_.size() > totals_.open;) {
    if (loose_[i].chunk->sealed) pack_loose(loose_[i].slot);
  }
}

void Chunks::try_to_pack(uint32_t slot) noexcept {
  try {
    pack_loose(slot);
  } catch (const std::exception&) {
    recount(slot);  // Without memory or disk for it, the loose form serves as well.
  }
}

void Chunks::seal(uint32_t slot) noexcept {
  Chunk* chunk = open(slot);
  if (!chunk) return;
  chunk->sealed = true;
  chunk->writers.clear();
  packs_ ? try_to_pack(slot) : recount(slot);
}

void Chunks::seal_lazily(uint32_t slot) noexcept {
  // Copying less than this takes no longer than an add's other work for the chunk.
  constexpr size_t kSmallestWaiting = 4096;
  Chunk* chunk = open(slot);
  if (!chunk || spill_ || !packs_ || chunk->frame_bytes() < kSmallestWaiting) return seal(slot);
  try {
    // It must count as many bytes as it will when packed, so that waiting never changes eviction.
    for (Track& track : chunk->tracks) track.simplify();
    waiting_.push_back(slot);
  } catch (const std::exception&) {
    return seal(slot);
  }
  chunk->sealed = true;
  chunk->writers.clear();
  recount(slot);
}

void Chunks::pack_waiting(size_t bytes) noexcept {
  for (size_t copied = 0; copied < bytes && first_waiting_ < waiting_.size();) {
    const uint32_t slot = waiting_[first_waiting_++];
    if (slots_[slot].segment != kLoose || open(slot)) continue;
    copied += nbytes(slot);
    try_to_pack(slot);
  }
  if (2 * first_waiting_ < waiting_.size()) return;
  const auto done = static_cast<std::ptrdiff_t>(std::exchange(first_waiting_, 0));
  waiting_.erase(waiting_.begin(), waiting_.begin() + done);
}

void Chunks::erase(uint32_t slot) noexcept {
  const Arena::Place place = slots_[slot];
  if (place.segment == kLoose) {
    drop_loose(place.offset);
  } else {
    totals_.nbytes -= nbytes(slot);
    const ChunkView chunk = (*this)[slot];
    const auto track_at = [&](size_t f) { return chunk.track(f); };
    arena_bytes_ -= packed_chunk_size(chunk.stream, fields_, track_at, packed_size);
    arena_.release(place);
    if (slot < extents_.size()) extents_[slot].reset();
  }
  slots_[slot] = {kFree, std::exchange(first_free_, slot)};
}

void Chunks::drop_writers(size_t most_kept) noexcept {
  for (size_t i = 0; i < loose_.size() && totals_.cached > most_kept; ++i) {
    loose_[i].chunk->writers.clear();
    recount(loose_[i].slot);
  }
}

}  // namespace fastframes
