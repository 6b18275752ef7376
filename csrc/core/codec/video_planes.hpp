// RGB that a video's decoder made is a function of its Y, U and V, which take half the bytes.
//
// They are stored as three planes of `height / 2` rows, cut into strips of a few rows. A strip's
// third plane has the U and the V of some rows of the image. Its first has the Y of the upper half
// of those rows, and its second that of the lower half. So each strip becomes RGB alone, and nearly
// every row has its neighbour above it.
#pragma once

#include "codec/field.hpp"
#include "codec/narrowing.hpp"

namespace fastframes {

constexpr Colours colours_of(Narrowing video) {
  if (video == Narrowing::kJpeg) return {0, 8192, 11485, -2819, -5850, 14516};
  if (video == Narrowing::kBt709) return {16, 9539, 14686, -1747, -4366, 17305};
  return {16, 9539, 13075, -3209, -6660, 16525};
}

struct VideoShape {
  size_t width = 0;
  size_t pairs = 0;  // of rows

  // Its width is 0 unless the field is bytes of the shape (height, width, 3), with even sides.
  static VideoShape of(const Field& field) {
    if (field.item_size != 1 || field.shape.size() != 3 || field.shape[2] != 3) return {};
    const auto height = static_cast<size_t>(field.shape[0]),
               width = static_cast<size_t>(field.shape[1]);
    const bool fits = height >= 16 && width >= kMinStride && width <= kMaxStripPixels;
    return fits && height % 2 == 0 && width % 2 == 0 ? VideoShape{width, height / 2} : VideoShape{};
  }

  // This is part of the file format.
  size_t pairs_per_strip() const {
    return std::min(pairs, std::max(4096 / width, std::min<size_t>(12, kMaxStripPixels / width)));
  }
  Picture picture() const {
    return {static_cast<uint32_t>(width * pairs), static_cast<uint32_t>(width),
            static_cast<std::uint16_t>(width * pairs_per_strip()), 3, 0};
  }
};

// The three planes of one strip, wherever they lie.
struct VideoStrip {
  const Byte* planes;
  size_t step;  // from one to the next
  size_t width, first_pair, pairs;

  // The strip of a whole frame that starts at this pair of rows.
  static VideoStrip of_frame(VideoShape shape, const Byte* frame, size_t pair) {
    return {frame + pair * shape.width, shape.pairs * shape.width, shape.width, pair,
            std::min(shape.pairs_per_strip(), shape.pairs - pair)};
  }

  // `pair` counts from the strip's first.
  VideoRows rows(size_t pair) const {
    const auto luma = [&](size_t row) {
      return row < pairs ? planes + row * width : planes + step + (row - pairs) * width;
    };
    return {luma(2 * pair), luma(2 * pair + 1), planes + 2 * step + pair * width, width};
  }
};

// Calls `visit` with each strip of a frame, for as long as that returns true.
template <class Visit>
bool each_strip(VideoShape shape, const Byte* frame, Visit visit) {
  for (size_t pair = 0; pair < shape.pairs; pair += shape.pairs_per_strip()) {
    if (!visit(VideoStrip::of_frame(shape, frame, pair))) return false;
  }
  return true;
}

}  // namespace fastframes
