#include "records/picture.hpp"

#include <functional>
#include <numeric>

namespace fastframes {
namespace {

// A strip's planes should stay in the first-level cache. But its first row has none above it to be
// predicted from, so wide images get more.
constexpr size_t kStripBytes = 10240, kLargestStripBytes = 24576, kStripRows = 16;

// Strips of one length, which start on a cache line wherever the image does.
size_t strip_pixels_for(size_t pixels, size_t stride, size_t channels) {
  const size_t bytes = std::clamp(kStripRows * stride * channels, kStripBytes, kLargestStripBytes);
  const size_t most = std::min(bytes / channels, kMaxStripPixels) / 64 * 64;
  const size_t strips = (pixels + most - 1) / most;
  return ((pixels + strips - 1) / strips + 63) / 64 * 64;
}

}  // namespace

Picture Picture::of_shape(std::span<const size_t> shape, int width_axis, size_t item_size) {
  const auto product = [](std::span<const size_t> lengths) {
    return std::accumulate(lengths.begin(), lengths.end(), size_t{1}, std::multiplies());
  };
  const auto last_over_one = [&](size_t end) {
    while (end != 0 && shape[end - 1] == 1) --end;
    return end == 0 ? 1 : shape[end - 1];
  };
  const size_t size = item_size * product(shape);
  if (size <= item_size || item_size > kMaxChannels) return {};

  size_t channels = item_size, width = last_over_one(shape.size()), pixels = size / channels;
  bool side_by_side = true;
  if (const auto axis = static_cast<size_t>(width_axis); axis < shape.size()) {
    const size_t after = product(shape.subspan(axis + 1));
    const size_t before = axis < 2 ? 1 : last_over_one(axis - 1);
    if (after > 1 && after <= kMaxChannels) {
      const size_t joined = after * item_size <= kMaxChannels ? after : 1;
      channels *= joined;
      width = shape[axis] * after / joined;
      pixels = size / channels;
    } else if (after == 1 && item_size == 1 && (before % 3 == 0 || before % 4 == 0)) {
      side_by_side = false;
      channels = before % 3 == 0 ? 3 : 4;
      pixels = shape[axis - 1] * shape[axis];
    }
  }
  // A narrow image is predicted from as few rows up as make a vector.
  const size_t stride = (kMinStride + width - 1) / width * width;
  const bool has_colour = item_size == 1 && green_of(0, channels) != 0;
  return {static_cast<uint32_t>(pixels), static_cast<uint32_t>(stride),
          static_cast<std::uint16_t>(strip_pixels_for(pixels, stride, channels)),
          static_cast<Byte>(channels),
          static_cast<Byte>((side_by_side ? kSideBySide : 0) | (has_colour ? kColour : 0))};
}

}  // namespace fastframes
