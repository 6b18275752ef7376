// The loops that take pixels out of the decoder, one set per instruction set. All sets give the
// same bytes.
#pragma once

#include "kernels/planes.hpp"

namespace fastframes {

// How a row of a window is made from a row of its image. The three counts are of pixels.
struct RowCut {
  size_t pixel;   // in bytes
  size_t before;  // copies of the first of those inside
  size_t inside;  // at least 1
  size_t after;   // copies of the last
};

enum class Input : Byte { kUint8, kUint16, kFloat32 };
enum class Float : Byte { kFloat32, kFloat16, kBfloat16 };

// The most values that a kernel converts at once.
constexpr size_t kMostPerLine = 32;

// A value x becomes `(x - mean) / deviation`, in float32 arithmetic, and is then rounded to `to`.
// A byte first becomes the float that `scale` gives it.
struct Conversion {
  Input from;
  Float to;
  Scale scale;
  // Both repeat after `period` values, which is kMostPerLine or more, and have kMostPerLine more
  // than that. `deviations` is null if all are 1.
  const float *means, *deviations;
  size_t period;
};

// For a conversion that only scales.
inline constexpr float kNoMeans[2 * kMostPerLine] = {};

struct PixelKernels {
  // Writes `rows` rows, one after the other. `from` is the first pixel inside the first row, and
  // the next is `step` bytes on. The bytes of `added`, unless it is null, are added to those.
  void (*cut)(const Byte* from, const Byte* added, size_t step, size_t rows, const RowCut& cut,
              Byte* padded_to);
  // These two may bypass the cache at any alignment. Then call Kernels::fence. The first value has
  // the mean at `phase`. Floats need twice the usual padding.
  void (*copy_out)(const Byte* padded_from, size_t size, Byte* to, bool bypass_cache);
  void (*convert)(const Byte* padded_from, size_t count, const Conversion& conversion, size_t phase,
                  Byte* to, bool bypass_cache);
};

extern const PixelKernels kPortablePixels, kAvx2Pixels, kAvx512Pixels, kNeonPixels;

}  // namespace fastframes
