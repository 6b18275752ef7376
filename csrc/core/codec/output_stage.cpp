#include "codec/output_stage.hpp"

#include <stdexcept>

namespace fastframes {

size_t OutputStage::begin(const TrackView& track, std::span<const Target> targets,
                          const Transform* transform, bool widens,
                          std::vector<ReadPlan::Write>& writes) {
  staged_.clear();
  video_ = widens && is_video(track.narrowing) ? track.narrowing : Narrowing::kNone;
  widens_ = widens && track.narrowing != video_;
  transforms_ = transform != nullptr;
  frame_size_ = track.frame_size();
  if (is_video(video_)) {
    shape_ = {track.row_size, frame_size_ / track.row_size / 3};
    if (transform && (transform->source().width != shape_.width ||
                      transform->source().channels != 3 || transform->source().item_size != 1)) {
      throw std::invalid_argument("a transform must take a video's frames as RGB");
    }
  }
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
  if (is_video(video_)) {
    if (picture == shape_.picture()) return;
  } else if (!transforms_frames()) {
    return;
  } else if (transformer_.takes_strips_of(picture)) {
    margin = transformer_.margin();
    return;
  }
  whole_frames_ = with_margins(frames_memory_, by_frame_.size() * frame_size_);
}

bool OutputStage::needs(const Picture::Strip& strip) const {
  if (!transforms_frames() || whole_frames_) return true;
  if (!is_video(video_)) return transformer_.needs(strip, chain_);
  return transformer_.needs(
      rgb_strip(strip.start / shape_.width, strip.shape.pixels / shape_.width), chain_);
}

void OutputStage::take(size_t frame, const Byte* planes, const Picture::Strip& strip) {
  if (whole_frames_) {
    Byte* const to = whole_frames_ + frame * frame_size_ + strip.start;
    kernels().planes->combine(planes, strip.shape, to, false);
  } else if (is_video(video_)) {
    const size_t width = shape_.width;
    put_video(
        {planes, strip.shape.plane_step, width, strip.start / width, strip.shape.pixels / width},
        by_frame_[frame]);
  } else {
    put_strip(planes, strip, by_frame_[frame]);
  }
}

void OutputStage::put_strip(const Byte* planes, const Picture::Strip& strip, Writes writes) {
  if (transforms_frames()) return transformer_.put_strip(planes, strip, writes);
  for (const ReadPlan::Write& write : writes) {
    kernels().planes->combine(planes, strip.shape, write.to + strip.start, streams());
  }
}

void OutputStage::put_video_frame(const Byte* frame, Writes writes) {
  each_strip(shape_, frame,
             [&](const VideoStrip& strip) { return put_video(strip, writes), true; });
}

// A few rows at a time, so that their RGB stays in the first-level cache beside the strip.
void OutputStage::put_video(const VideoStrip& strip, Writes writes) {
  constexpr size_t kPixels = 4096;
  const size_t width = strip.width, most = std::max<size_t>(kPixels / (2 * width), 1);
  const Colours colours = colours_of(video_);
  // Bypassing the cache in one pass takes whole vectors.
  const auto emit_colour = kernels().planes->emit_colour;
  if (emit_colour && !transforms_ && writes.size() == 1 && (!bypass_cache_ || width % 32 == 0)) {
    Byte* const to = writes[0].to + 6 * strip.first_pair * width;
    for (size_t i = 0; i < strip.pairs; ++i)
      emit_colour(strip.rows(i), colours, to + 6 * i * width, bypass_cache_);
    return;
  }
  const size_t room = 3 * plane_room(2 * most * width);
  Byte* const red = with_margins(rgb_memory_, room, transforms_ ? transformer_.margin() : 0);
  for (size_t first = 0; first < strip.pairs; first += most) {
    const size_t count = std::min(most, strip.pairs - first);
    const Picture::Strip part = rgb_strip(strip.first_pair + first, count);
    if (transforms_ && !transformer_.needs(part, writes)) continue;
    for (size_t i = 0; i < count; ++i) {
      kernels().planes->colour(strip.rows(first + i), colours, red + 2 * i * width,
                               part.shape.plane_step);
    }
    put_strip(red, part, writes);
  }
}

void OutputStage::finish_strips() {
  for (size_t frame = 0; whole_frames_ && frame < by_frame_.size(); ++frame) {
    put_frame(whole_frames_ + frame * frame_size_, true, by_frame_[frame]);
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
