#pragma once

#include "codec/read_plan.hpp"

namespace fastframes {

// An observation of a track, and where it goes.
struct Target {
  size_t observation;
  Byte* to;
};

// Puts one whole frame where a write of a plan wants it.
inline void emit_frame(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  size < 1024 ? copy_value(to, from, size) : kernels().emit(to, from, size, bypass_cache);
}

// Gives observations the form in which they leave: it says where each frame is to be decoded to.
// Most go straight into their targets. The others are *staged*, a few at a time so that they stay
// in the cache, and then interleaved or widened to floats. It owns only working memory.
class OutputStage {
 public:
  // Bypassing the cache suits more output than it could keep anyway.
  explicit OutputStage(bool bypass_cache) : bypass_cache_(bypass_cache) {}
  ~OutputStage() {
    if (bypass_cache_) kernels().fence();
  }

  // Lists the writes for the first targets, which ascend, and returns for how many. Without
  // `widens`, a narrowed track gives the bytes that it stores.
  size_t begin(const TrackView& track, std::span<const Target> targets, bool widens,
               std::vector<ReadPlan::Write>& writes);
  bool writes_bypass_cache() const { return bypass_cache_ && staged_.empty(); }
  // Call when those writes are done.
  void finish(const TrackView& track);

 private:
  struct Staged {
    const Byte* frames;  // one after the other
    Byte* to;
  };

  size_t stage(const TrackView& track, std::span<const Target> targets,
               std::vector<ReadPlan::Write>& writes);

  bool bypass_cache_;
  bool widens_ = false;
  std::vector<Staged> staged_;
  std::vector<const Byte*> window_;
  ByteVector frames_memory_, stack_memory_;
};

}  // namespace fastframes
