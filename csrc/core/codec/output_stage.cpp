#include "codec/output_stage.hpp"

namespace fastframes {

size_t OutputStage::begin(const TrackView& track, std::span<const Target> targets, bool widens,
                          std::vector<ReadPlan::Write>& writes) {
  staged_.clear();
  widens_ = widens && track.narrowing != Narrowing::kNone;
  if (widens_ || track.shape.outer != 1) return stage(track, targets, writes);

  const size_t size = track.frame_size(), count = track.shape.count;
  writes.resize(targets.size() * count);
  ReadPlan::Write* next = writes.data();
  size_t frame = 0;
  for (auto oldest = targets.begin(); oldest != targets.end(); ++oldest) {
    const size_t first = track.start(oldest->observation);
    for (frame = std::max(frame, first); frame < first + count; ++frame) {
      for (auto target = oldest; target != targets.end(); ++target) {
        const size_t start = track.start(target->observation);
        if (start > frame) break;
        *next++ = {frame, target->to + (frame - start) * size};
      }
    }
  }
  return targets.size();
}

// Neighbouring targets share their frames. Each turn walks from a key again, so it takes several.
size_t OutputStage::stage(const TrackView& track, std::span<const Target> targets,
                          std::vector<ReadPlan::Write>& writes) {
  constexpr size_t kCachedBytes = size_t{256} << 10;
  const size_t size = track.frame_size(), count = track.shape.count;
  const size_t wanted = std::max(kCachedBytes / std::max<size_t>(size, 1), 3 * count);
  const size_t room = std::min(wanted, targets.size() * count);
  Byte* const memory = frames_memory_.scratch(room * size);
  writes.clear();
  size_t end = 0;  // the frame after the last that is staged
  for (const auto [observation, to] : targets) {
    const size_t first = track.start(observation), fresh = std::max(first, end);
    if (writes.size() + (first + count - fresh) > room) break;
    for (end = fresh; end < first + count; ++end) {
      writes.push_back({end, memory + writes.size() * size});
    }
    staged_.push_back({memory + (writes.size() - count) * size, to});
  }
  return staged_.size();
}

void OutputStage::finish(const TrackView& track) {
  const size_t size = track.frame_size(), count = track.shape.count;
  for (auto [stack, to] : staged_) {
    if (track.shape.outer != 1) {
      window_.resize(count);
      for (size_t i = 0; i < count; ++i) window_[i] = stack + i * size;
      const bool streams = bypass_cache_ && !widens_;
      if (streams && kernels().emit_joined(window_.data(), track.shape, to)) continue;
      Byte* joined = streams || widens_ ? stack_memory_.scratch(count * size) : to;
      kernels().join(window_.data(), track.shape, joined);
      if (streams) emit_frame(to, joined, count * size, true);
      stack = joined;
    }
    if (widens_) {
      kernels().planes->widen(stack, count * size, scale_of(track.narrowing), to, bypass_cache_);
    }
  }
}

}  // namespace fastframes
