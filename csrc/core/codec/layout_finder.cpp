#include "codec/layout_finder.hpp"

#include <algorithm>
#include <tuple>

#include "codec/video_planes.hpp"

namespace fastframes {
namespace {

constexpr uint32_t kFirstTrust = 8;
constexpr uint32_t kFullTrust = 32;
constexpr uint32_t kMissPenalty = 4;
constexpr uint32_t kLongestPause = 64;
// A short vector gains little, and is often whole numbers for a few steps only.
constexpr size_t kSmallestNarrowed = 512;

bool slides(StackShape shape, const Byte* obs, const Byte* next_obs) {
  const size_t row = shape.count * shape.inner;
  for (size_t at = 0; at < shape.outer * row; at += row) {
    if (!same_bytes(obs + at + shape.inner, next_obs + at, row - shape.inner)) return false;
  }
  return true;
}

Layout make_layout(const Field& field, size_t item_size, StackShape shape, int axis) {
  std::vector<size_t> frame(field.shape.begin(), field.shape.end());
  if (axis >= 0) frame[static_cast<size_t>(axis)] /= shape.count;
  size_t row = item_size;
  for (size_t i = frame.size(); i-- != 0 && row < kMinRowSize;) row *= frame[i];
  return {shape, axis, row >= kMinRowSize && row < shape.outer * shape.inner ? row : 0,
          Picture::of_shape(frame, field.width_axis, item_size)};
}

void back_off(LayoutFinder::State& state) {
  state.wait = state.pause;
  state.pause = std::min(2 * state.pause + 1, kLongestPause);
}

}  // namespace

LayoutFinder::LayoutFinder(const Field& field)
    : layouts_{make_layout(field, field.item_size, {1, 1, field.size}, -1)} {
  if (field.size == 0) return;
  size_t outer = 1;
  for (size_t axis = 0; axis < field.shape.size(); ++axis) {
    const auto length = static_cast<size_t>(field.shape[axis]);
    for (size_t count = 2; count <= std::min(length, kMaxStack); ++count) {
      if (length % count != 0) continue;
      layouts_.push_back(make_layout(field, field.item_size,
                                     {outer, count, field.size / outer / count},
                                     static_cast<int>(axis)));
    }
    outer *= length;
  }
  // A field that is said to have no stack keeps its layouts for the packets of writers that find
  // one.
  searches_ = layouts_.size() > 1 && field.stack_size != 1;

  // Where the screen has only begun to change, two frames at a time slide as well as one does. The
  // finest cut is then the right one.
  const auto rank = [&](const Layout& layout) {
    const auto length = static_cast<size_t>(field.shape[static_cast<size_t>(layout.axis)]);
    const bool hinted = (field.stack_size != 0 || field.stack_axis >= 0) &&
                        (field.stack_size == 0 || field.stack_size == layout.shape.count) &&
                        (field.stack_axis < 0 || field.stack_axis == layout.axis);
    return std::tuple(!hinted, kMaxStack - layout.shape.count, length, layout.axis);
  };
  std::sort(layouts_.begin() + 1, layouts_.end(),
            [&](const Layout& a, const Layout& b) { return rank(a) < rank(b); });
  if (layouts_.size() > 1 && field.stack_size != 0 && !std::get<0>(rank(layouts_[1]))) {
    state = {.layout = 1, .trust = kFirstTrust};
  }

  if (const VideoShape video = VideoShape::of(field); video.width != 0) {
    video_layouts_.push_back({{1, 1, field.size / 2}, -1, video.width, video.picture()});
  }
  if (!field.is_float32 || field.size < kSmallestNarrowed) return;
  for (const auto& [shape, axis, row, picture] : layouts_) {
    narrow_layouts_.push_back(
        make_layout(field, 1, {shape.outer, shape.count, shape.inner / 4}, axis));
  }
}

void LayoutFinder::search(State& copy, const Byte* obs, const Byte* next_obs) const {
  if (copy.wait != 0) {
    --copy.wait;
    return;
  }
  if (same_bytes(obs, next_obs, layouts_[0].shape.inner)) return;  // A still screen proves nothing.
  for (uint32_t i = 1; i < layouts_.size(); ++i) {
    if (slides(layouts_[i].shape, obs, next_obs)) {
      copy.layout = i;
      copy.trust = kFirstTrust;
      return;
    }
  }
  back_off(copy);
}

void LayoutFinder::report(State& copy, bool slid) {
  if (copy.layout == 0) return;
  if (slid) {
    copy.trust = std::min(copy.trust + 1, kFullTrust);
    if (copy.trust == kFullTrust) copy.pause = 0;
  } else if (copy.trust > kMissPenalty) {
    copy.trust -= kMissPenalty;
  } else {
    copy.layout = copy.trust = 0;
    back_off(copy);
  }
}

}  // namespace fastframes
