#include "records/picture.hpp"

#include <vector>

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

Picture Picture::of_shape(std::span<const size_t> shape, size_t item_size) {
  std::vector<size_t> lengths;  // without the ones, the last axis first
  size_t size = item_size;
  for (size_t i = shape.size(); i-- != 0; size *= shape[i]) {
    if (shape[i] != 1) lengths.push_back(shape[i]);
  }
  if (size == 0 || lengths.empty() || item_size > kMaxChannels) return {};

  size_t channels = item_size, width = lengths[0], pixels = size / channels;
  bool side_by_side = true;
  if (lengths.size() >= 2 && lengths[0] <= kMaxChannels && lengths[0] < lengths[1]) {
    width = lengths[0] * lengths[1];  // The last axis is channels.
    if (lengths[0] * item_size <= kMaxChannels) {
      channels *= lengths[0];
      width = lengths[1];
      pixels = size / channels;
    }
  } else if (lengths.size() >= 3 && item_size == 1 &&
             (lengths[2] % 3 == 0 || lengths[2] % 4 == 0)) {
    side_by_side = false;
    channels = lengths[2] % 3 == 0 ? 3 : 4;
    pixels = lengths[0] * lengths[1];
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
