#include "codec/layout_finder.hpp"

#include <algorithm>
#include <tuple>

namespace fastframes {
namespace {

constexpr uint32_t kFirstTrust = 8;
constexpr uint32_t kFullTrust = 32;
constexpr uint32_t kMissPenalty = 4;
constexpr uint32_t kLongestPause = 64;

bool slides(StackShape shape, const Byte* obs, const Byte* next_obs) {
  const size_t row = shape.count * shape.inner;
  for (size_t at = 0; at < shape.outer * row; at += row) {
    if (!same_bytes(obs + at + shape.inner, next_obs + at, row - shape.inner)) return false;
  }
  return true;
}

Layout make_layout(const Field& field, StackShape shape, int axis) {
  size_t row = field.item_size;
  for (size_t i = field.shape.size(); i-- != 0 && row < kMinRowSize;) {
    row *= static_cast<size_t>(field.shape[i]) / (static_cast<int>(i) == axis ? shape.count : 1);
  }
  return {shape, axis, row >= kMinRowSize && row < shape.outer * shape.inner ? row : 0};
}

}  // namespace

LayoutFinder::LayoutFinder(const Field& field)
    : layouts_{make_layout(field, {1, 1, field.size}, -1)} {
  if (field.size == 0) return;
  size_t outer = 1;
  for (size_t axis = 0; axis < field.shape.size(); ++axis) {
    const auto length = static_cast<size_t>(field.shape[axis]);
    for (size_t count = 2; count <= std::min(length, kMaxStack); ++count) {
      if (length % count != 0) continue;
      layouts_.push_back(
          make_layout(field, {outer, count, field.size / outer / count}, static_cast<int>(axis)));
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
}

void LayoutFinder::back_off() {
  state.wait = state.pause;
  state.pause = std::min(2 * state.pause + 1, kLongestPause);
}

void LayoutFinder::search(const Byte* obs, const Byte* next_obs) {
  if (state.wait != 0) {
    --state.wait;
    return;
  }
  if (same_bytes(obs, next_obs, layouts_[0].shape.inner)) return;  // A still screen proves nothing.
  for (uint32_t i = 1; i < layouts_.size(); ++i) {
    if (slides(layouts_[i].shape, obs, next_obs)) {
      state.layout = i;
      state.trust = kFirstTrust;
      return;
    }
  }
  back_off();
}

void LayoutFinder::report(bool slid) {
  if (state.layout == 0) return;
  if (slid) {
    state.trust = std::min(state.trust + 1, kFullTrust);
    if (state.trust == kFullTrust) state.pause = 0;
  } else if (state.trust > kMissPenalty) {
    state.trust -= kMissPenalty;
  } else {
    state.layout = state.trust = 0;
    back_off();
  }
}

}  // namespace fastframes
