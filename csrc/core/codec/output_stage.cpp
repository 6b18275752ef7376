#include "codec/output_stage.hpp"

namespace fastframes {

size_t OutputStage::begin(const TrackView& track, std::span<const Target> targets,
                          const Transform* transform, bool widens,
                          std::vector<ReadPlan::Write>& writes) {
  staged_.clear();
  widens_ = widens && track.narrowing != Narrowing::kNone;
  transforms_ = transform != nullptr;
  frame_size_ = track.frame_size();
  if (transform ? !transformer_.begin(*transform, track) : widens_ || track.shape.outer != 1) {
    return stage(track, targets, writes);
  }

  const size_t step = transform ? 0 : frame_size_, count = track.shape.count;
  writes.resize(targets.size() * count);
  ReadPlan::Write* next = writes.data();
  size_t frame = 0;
  for (auto oldest = targets.begin(); oldest != targets.end(); ++oldest) {
    const size_t first = track.start(oldest->observation);
    for (frame = std::max(frame, first); frame < first + count; ++frame) {
      for (auto target = oldest; target != targets.end(); ++target) {
        const size_t start = track.start(target->observation);
        if (start > frame) break;
        *next++ = {frame, target->to + (frame - start) * step, target->window, frame - start};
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
  Byte* const memory = with_margins(frames_memory_, room * size);
  writes.clear();
  size_t end = 0;  // the frame after the last that is staged
  for (const Target& target : targets) {
    const size_t first = track.start(target.observation), fresh = std::max(first, end);
    if (writes.size() + (first + count - fresh) > room) break;
    for (end = fresh; end < first + count; ++end) {
      writes.push_back({end, memory + writes.size() * size});
    }
    staged_.push_back({memory + (writes.size() - count) * size, target});
  }
  return staged_.size();
}

void OutputStage::begin_strips(const Picture& picture, Writes writes) {
  chain_ = writes;
  by_frame_.clear();
  each_frame(writes, [&](size_t, Writes same) { by_frame_.push_back(same); });
  margin = 0;
  whole_frames_ = nullptr;
  if (!transforms_frames()) return;
  if (transformer_.takes_strips_of(picture)) {
    margin = transformer_.margin();
  } else {
    whole_frames_ = with_margins(frames_memory_, by_frame_.size() * frame_size_);
  }
}

bool OutputStage::needs(const Picture::Strip& strip) const {
  return !transforms_frames() || whole_frames_ || transformer_.needs(strip, chain_);
}

void OutputStage::take(size_t frame, const Byte* planes, const Picture::Strip& strip) {
  const auto combine = kernels().planes->combine;
  if (whole_frames_) {
    combine(planes, strip.shape, whole_frames_ + frame * frame_size_ + strip.start, false);
  } else if (transforms_frames()) {
    transformer_.put_strip(planes, strip, by_frame_[frame]);
  } else {
    for (const ReadPlan::Write& write : by_frame_[frame]) {
      combine(planes, strip.shape, write.to + strip.start, streams());
    }
  }
}

void OutputStage::finish_strips() {
  for (size_t frame = 0; whole_frames_ && frame < by_frame_.size(); ++frame) {
    transformer_.put_frame(whole_frames_ + frame * frame_size_, by_frame_[frame]);
  }
}

void OutputStage::finish(const TrackView& track) {
  const size_t size = track.frame_size(), count = track.shape.count;
  const bool goes_on = widens_ || transforms_;  // after it is joined
  for (auto [stack, target] : staged_) {
    if (track.shape.outer != 1) {
      window_.resize(count);
      for (size_t i = 0; i < count; ++i) window_[i] = stack + i * size;
      const bool streams = bypass_cache_ && !goes_on;
      if (streams && kernels().emit_joined(window_.data(), track.shape, target.to)) continue;
      Byte* joined = streams || goes_on ? with_margins(stack_memory_, count * size) : target.to;
      kernels().join(window_.data(), track.shape, joined);
      if (streams) emit(target.to, joined, count * size, true);
      stack = joined;
    }
    if (transforms_) {
      const ReadPlan::Write whole{0, target.to, target.window};
      transformer_.put_frame(stack, {&whole, 1});
    } else if (widens_) {
      const Conversion conversion = widening(scale_of(track.narrowing));
      kernels().pixels->convert(WindowRows::of(stack, count * size), count * size, conversion, 0,
                                target.to, bypass_cache_);
    }
  }
}

}  // namespace fastframes
