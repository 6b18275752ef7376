#pragma once

#include <span>

#include "codec/track.hpp"

namespace fastframes {

struct Target {
  size_t observation;
  Byte* to;
};

// Decodes tracks. It owns only working memory, and serves one thread.
class TrackReader {
 public:
  // Bypassing the cache suits more output than it could keep anyway.
  explicit TrackReader(bool bypass_cache = false) : bypass_cache_(bypass_cache) {}
  ~TrackReader() {
    if (bypass_cache_) kernels().fence();
  }

  // Writes each target's observation in C order. Targets come in ascending order, and each frame
  // is decoded once for all of them. Throws FormatError on a damaged LZ4 block.
  void read(const Track& track, std::span<const Target> targets);

  // Three stages of loading the cache for a read of `observation` and the next, some time apart.
  // The last goes on during the read before it, a few lines at a time, so that nothing waits for
  // it.
  static void prefetch_index(const Track& track, size_t observation);
  static void prefetch_page(const Track& track, size_t observation);
  void prefetch_frames(const Track& track, size_t observation);

 private:
  void prefetch_more(size_t lines);
  const Byte* move_to(const Track& track, size_t frame);
  void load_key(const Track& track, size_t frame);
  void apply_link(const Track& track, size_t frame);
  void emit(Byte* to, const Byte* from, size_t size) const;
  void read_planar(const Track& track, std::span<const Target> targets);
  void read_interleaved(const Track& track, std::span<const Target> targets);

  static constexpr size_t kNowhere = ~size_t{0};

  bool bypass_cache_;
  ByteVector working_memory_, residue_memory_, window_memory_, stack_memory_;
  std::vector<const Byte*> window_;
  std::span<const Byte> upcoming_;  // what is left to prefetch
  Byte* working_ = nullptr;         // the one frame that deltas are applied to; it stays in cache
  const Byte* current_ = nullptr;   // `working_`, or a raw key where it is stored
  size_t position_ = kNowhere;      // the frame that `current_` holds
};

}  // namespace fastframes
