#include "replay/chunks.hpp"

#include "codec/track_writer.hpp"

namespace fastframes {

size_t Chunk::frame_bytes() const {
  size_t total = 0;
  for (const Track& track : tracks) total += track.data.size();
  return total;
}

size_t Chunk::index_bytes() const {
  // The structs and the allocator's headers, as constants: sizeof would make
  // eviction differ between platforms.
  constexpr size_t kPerChunk = 128, kPerTrack = 208;
  size_t total = kPerChunk;
  for (const Track& track : tracks) total += kPerTrack + track.index_bytes();
  return total;
}

size_t Chunk::working_bytes() const {
  size_t total = 0;
  if (sealed) return total;
  for (const Track& track : tracks) total += TrackWriter::nbytes(track);
  return total;
}

uint32_t Chunks::insert(std::shared_ptr<Chunk> chunk) {
  if (first_free_ == kNone) {
    slots_.emplace_back();
    first_free_ = slot_count() - 1;
  }
  slots_[first_free_].chunk = std::move(chunk);
  return std::exchange(first_free_, slots_[first_free_].next_free);
}

void Chunks::count(Slot& slot, size_t nbytes, bool open) noexcept {
  nbytes_ += nbytes - std::exchange(slot.nbytes, nbytes);
  open_count_ += size_t{open} - size_t{std::exchange(slot.open, open)};
}

void Chunks::recount(uint32_t slot) noexcept {
  const Chunk& chunk = (*this)[slot];
  count(slots_[slot], chunk.nbytes(), !chunk.sealed);
}

void Chunks::seal(uint32_t slot) noexcept {
  Chunk& chunk = (*this)[slot];
  if (chunk.sealed) return;
  for (Track& track : chunk.tracks) track.simplify();
  try {
    for (Track& track : chunk.tracks) {
      ByteVector exact = allocate(track.data.size(), nbytes_);
      copy_value(exact.data(), track.data.data(), exact.size());
      track.data = std::move(exact);
      track.index.shrink_to_fit();
      track.starts.shrink_to_fit();
    }
  } catch (const std::bad_alloc&) {  // The larger blocks serve as well.
  }
  chunk.sealed = true;
  recount(slot);
}

void Chunks::erase(uint32_t slot) noexcept {
  count(slots_[slot], 0, false);
  slots_[slot].chunk.reset();
  slots_[slot].next_free = std::exchange(first_free_, slot);
}

}  // namespace fastframes
