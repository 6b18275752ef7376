// The loops that take pixels out of the decoder, one set per instruction set. All sets give the
// same bytes.
#pragma once

#include "kernels/planes.hpp"

namespace fastframes {

// Some rows of a window, read as one run of bytes. Each row has `inside` bytes from a row of the
// image, and before or after them `edge` bytes that repeat the nearest pixel.
struct WindowRows {
  // Kernels take no others, and read up to kMargin bytes before and after the rows of the image.
  static constexpr size_t kLeastInside = 32, kMostEdge = 192, kLargestRepeated = 16, kMargin = 256;

  // Bytes that lie in one piece.
  static constexpr WindowRows of(const Byte* bytes, size_t size) {
    return {bytes, 0, 0, 0, 0, 0, size < kLeastInside ? kLeastInside : size};
  }

  const Byte* bytes;
  std::ptrdiff_t added;  // Unless it is 0, each byte has the one at this distance added to it.
  // Where in `bytes` the first row's inside begins, and how far on the next one's does. Those that
  // would begin outside `lowest` and `highest` begin there.
  std::ptrdiff_t row, step, lowest, highest;
  size_t inside;
  size_t edge = 0;
  bool is_edge_first = false;
  size_t pixel = 1;  // its size, which must be 1 with `added`
  size_t start = 0;  // how much of the first row is left out
};

enum class Input : Byte { kUint8, kUint16, kFloat32 };
enum class Float : Byte { kFloat32, kFloat16, kBfloat16 };

constexpr size_t kValuesAtOnce = 32;

// A value x becomes `(x - mean) / deviation`, in float32 arithmetic, and is then rounded to `to`.
// A byte first becomes the float that `scale` gives it.
struct Conversion {
  Input from;
  Float to;
  Scale scale;
  // Both repeat after `period` values, which is kValuesAtOnce or more, and have kValuesAtOnce more
  // than that. `deviations` is null if all are 1, and `means` too if they are then all 0.
  const float *means, *deviations;
  size_t period;
};

struct PixelKernels {
  // Both may bypass the cache at any alignment. Then call Kernels::fence.
  void (*copy)(const WindowRows& from, size_t size, Byte* to, bool bypass_cache);
  // The first of the `count` values has the mean at `phase`.
  void (*convert)(const WindowRows& from, size_t count, const Conversion& conversion, size_t phase,
                  Byte* to, bool bypass_cache);
};

extern const PixelKernels kPortablePixels, kAvx2Pixels, kAvx512Pixels, kNeonPixels;

}  // namespace fastframes
