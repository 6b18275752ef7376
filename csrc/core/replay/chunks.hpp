#pragma once

#include <memory>

#include "codec/track.hpp"
#include "support/arena.hpp"

namespace fastframes {

// The observations of a run of following steps: one more than there are steps, in a track for each
// field. It never changes once sealed, so a snapshot can share it.
struct Chunk {
  static constexpr size_t kMaxSteps = 256;

  Id stream = 0;
  uint32_t steps = 0;
  bool sealed = false;
  std::vector<Track> tracks;

  // These count content, never spare capacity, so that equal buffers evict alike.
  size_t frame_bytes() const;
  size_t index_bytes() const;
  size_t working_bytes() const;  // what its stream's writers hold while it is open
  size_t nbytes() const { return frame_bytes() + index_bytes() + working_bytes(); }
};

// Owns the chunks, in numbered slots that are reused, and totals their size. Not thread safe.
class Chunks {
 public:
  const Chunk& operator[](uint32_t slot) const { return *slots_[slot].chunk; }
  Chunk& operator[](uint32_t slot) { return *slots_[slot].chunk; }

  uint32_t slot_count() const { return static_cast<uint32_t>(slots_.size()); }
  const std::shared_ptr<Chunk>& shared(uint32_t slot) const { return slots_[slot].chunk; }

  // The totals are those of each chunk's last `recount`.
  size_t nbytes() const { return nbytes_; }
  size_t open_count() const { return open_count_; }

  // Memory for a sealed track, where all chunks will take about `total`.
  ByteVector allocate(size_t size, size_t total) { return arena_.allocate(size, total); }

  uint32_t insert(std::shared_ptr<Chunk> chunk);
  void recount(uint32_t slot) noexcept;
  void seal(uint32_t slot) noexcept;
  void erase(uint32_t slot) noexcept;

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};

  struct Slot {
    std::shared_ptr<Chunk> chunk;
    size_t nbytes = 0;
    bool open = false;
    uint32_t next_free = kNone;
  };

  void count(Slot& slot, size_t nbytes, bool open) noexcept;

  Arena arena_;
  std::vector<Slot> slots_;
  uint32_t first_free_ = kNone;
  size_t nbytes_ = 0;
  size_t open_count_ = 0;
};

}  // namespace fastframes
