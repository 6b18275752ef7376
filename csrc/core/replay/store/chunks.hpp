#pragma once

#include <memory>

#include "codec/packed_track.hpp"
#include "codec/track_writer.hpp"
#include "replay/store/spill.hpp"
#include "support/arena.hpp"

namespace fastframes {

// The observations of a run of following steps: one more than there are steps, in a track for each
// field. This is its *loose* form, in which it can grow. Once sealed it never changes, and Chunks
// *packs* it into one run of bytes.
struct Chunk {
  static constexpr size_t kMaxSteps = 256;

  Id stream = 0;
  uint32_t steps = 0;
  bool sealed = false;
  std::vector<Track> tracks{};
  std::vector<TrackWriter> writers{};  // a cache of the last observation; may be empty

  // About what the structs of a loose chunk and the allocator's headers take. They are constants,
  // since sizeof would make eviction differ between platforms.
  static size_t overhead(size_t fields) { return 192 + 384 * fields; }

  // These count content, never spare capacity, so that equal buffers evict alike.
  size_t frame_bytes() const;
  size_t nbytes() const;         // without the writers
  size_t working_bytes() const;  // what the writers take when they are there
};

// Reads a chunk in either form. Valid until Chunks changes.
class ChunkView {
 public:
  explicit ChunkView(const Chunk& loose);
  ChunkView(const Byte* packed, size_t fields);

  Id stream;
  uint32_t steps;
  const Chunk* loose = nullptr;

  bool is_sealed() const { return !loose || loose->sealed; }
  TrackView track(size_t field) const {
    return loose ? loose->tracks[field].view() : packed_view(packed_track(field));
  }
  // Only of a chunk that is not loose.
  const Byte* packed_track(size_t field) const {
    return field == 0 ? first_track_ : first_track_ + load<uint32_t>(first_track_ - 4 * field);
  }

 private:
  const Byte* first_track_ = nullptr;
};

// Owns the chunks, in numbered slots that are reused, and totals their size. Not thread safe.
class Chunks {
 public:
  // With a `spill`, which must outlive it, the data of large sealed tracks goes there.
  Chunks(size_t fields, Spill* spill, bool packs) : fields_(fields), spill_(spill), packs_(packs) {}
  // A copy is for reading only. It shares the packed chunks, and has no writers.
  Chunks(const Chunks& other);
  Chunks& operator=(Chunks&&) = default;

  uint32_t slot_count() const { return static_cast<uint32_t>(slots_.size()); }
  bool holds(uint32_t slot) const { return slots_[slot].segment != kFree; }
  ChunkView operator[](uint32_t slot) const {
    const Arena::Place place = slots_[slot];
    if (place.segment == kLoose) return ChunkView(*loose_[place.offset].chunk);
    return {arena_[place], fields_};
  }
  // Null if the chunk is sealed. Call `recount` after changing it.
  Chunk* open(uint32_t slot);
  Chunk& loose(uint32_t slot) { return *loose_[slots_[slot].offset].chunk; }
  // What keeps the bytes of a chunk that is not loose.
  const std::shared_ptr<Byte>& owner(uint32_t slot) const { return arena_.owner(slots_[slot]); }

  // What keeps the rest of them, or null.
  const std::shared_ptr<const Extents>& extents(uint32_t slot) const {
    static const std::shared_ptr<const Extents> kNone;
    return slot < extents_.size() ? extents_[slot] : kNone;
  }
  const Spill* spill() const { return spill_; }

  // Two stages of loading the cache for operator[], some time apart.
  void prefetch_slot(uint32_t slot) const { prefetch(&slots_[slot]); }
  void prefetch_header(uint32_t slot) const;

  // The totals are those of each chunk's last `recount`.
  size_t nbytes() const { return totals_.nbytes; }
  size_t nbytes(uint32_t slot) const;
  size_t open_count() const { return totals_.open; }
  size_t working_bytes() const { return totals_.working; }  // if all open chunks had writers
  size_t cached_bytes() const { return totals_.cached; }    // of the writers that they have

  // Takes the chunk, unless it throws.
  uint32_t insert(std::unique_ptr<Chunk>& chunk);
  // Copies the tracks. All chunks are expected to take `total`, if that is more than they do now.
  // The data of a track with an extent is not copied, and `extents` must then have that.
  uint32_t insert_sealed(Id stream, uint32_t steps, std::span<const TrackView> tracks,
                         size_t total = 0, Extents extents = {});
  void recount(uint32_t slot) noexcept;
  void seal(uint32_t slot) noexcept;
  // Seals it, but leaves the copying to `pack_waiting`, unless it has to spill.
  void seal_lazily(uint32_t slot) noexcept;
  // Packs the chunks that have waited longest, until `bytes` or more have been copied.
  void pack_waiting(size_t bytes) noexcept;
  // Packs the sealed chunks that `seal` could not, and throws what stands in the way.
  void pack_leftovers();
  void erase(uint32_t slot) noexcept;
  void drop_writers(size_t most_kept) noexcept;

 private:
  // In place of a slot's segment. Its offset is then a place in `loose_`, or the next free slot.
  static constexpr uint32_t kLoose = ~uint32_t{0} - 1, kFree = ~uint32_t{0};

  struct Totals {
    size_t nbytes = 0, open = 0, working = 0, cached = 0;
  };
  struct Loose {
    std::unique_ptr<Chunk> chunk;
    uint32_t slot;
    Totals counted{};
  };

  void reserve_slot();
  uint32_t take_slot(Arena::Place place) noexcept;
  Arena::Place pack(uint32_t slot, Id stream, uint32_t steps, size_t total, Extents extents);
  void pack_loose(uint32_t slot);
  void try_to_pack(uint32_t slot) noexcept;
  void count(Loose& loose, Totals now) noexcept;
  void drop_loose(uint32_t place) noexcept;

  size_t fields_;
  Spill* spill_ = nullptr;
  bool packs_ = true;
  Arena arena_;
  size_t arena_bytes_ = 0;
  std::vector<std::shared_ptr<const Extents>> extents_;  // per slot, as far as any has one
  std::vector<Arena::Place> slots_;
  std::vector<Loose> loose_;
  // Slots to pack, from `first_waiting_` on. One may have been erased or used again since.
  std::vector<uint32_t> waiting_;
  size_t first_waiting_ = 0;
  uint32_t first_free_ = kFree;
  Totals totals_;
  std::vector<TrackView> views_;  // the tracks that `pack` packs
};

}  // namespace fastframes
