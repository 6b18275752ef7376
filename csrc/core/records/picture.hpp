// How predicted records see a frame: as images of pixels with channels of one byte each, cut into
// strips. A sample of several bytes counts as that many channels.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/planes.hpp"

namespace fastframes {

// Each predicted key starts with these 12 bytes, and they hold for the links after it too.
struct Picture {
  static constexpr Byte kSideBySide = 1, kColour = 2;

  uint32_t pixels = 0;             // of one image; 0 if the frame is no picture
  uint32_t stride = 0;             // from a pixel to the one above it
  std::uint16_t strip_pixels = 0;  // of each strip but an image's last
  Byte channels = 0;
  Byte flags = 0;

  // Of an array with its width on this axis, or with -1 its rows on the last. A wrong axis only
  // costs memory.
  static Picture of_shape(std::span<const size_t> shape, int width_axis, size_t item_size);

  bool operator==(const Picture&) const = default;

  struct Strip {
    size_t start;  // of its first pixel in the frame, in bytes
    StripShape shape;
  };

  size_t image_bytes() const { return size_t{pixels} * channels; }
  size_t strips_per_image() const { return (pixels + size_t{strip_pixels} - 1) / strip_pixels; }
  size_t strips(size_t frame_size) const { return frame_size / image_bytes() * strips_per_image(); }

  // `count` pixels of an image, from pixel `first` on.
  Strip part(size_t image, size_t first, size_t count) const {
    const bool side_by_side = flags & kSideBySide;
    return {
        image * image_bytes() + first * (side_by_side ? channels : 1),
        {count, channels, side_by_side ? 1 : pixels, plane_room(count), (flags & kColour) != 0}};
  }

  Strip strip(size_t number) const {
    const size_t first = number % strips_per_image() * strip_pixels;
    return part(number / strips_per_image(), first, std::min<size_t>(strip_pixels, pixels - first));
  }
};

static_assert(sizeof(Picture) == 12);

}  // namespace fastframes
