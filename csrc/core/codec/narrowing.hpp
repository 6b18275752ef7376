// Frames of float32 are often bytes that were converted. Where every value is, the bytes are
// stored.
#pragma once

#include "kernels/pixels.hpp"

namespace fastframes {

// What the byte k of a track stands for. The numbers are in files.
enum class Narrowing : Byte {
  kNone,         // itself
  kOver255,      // k / 255, correctly rounded
  kTimes255th,   // k * float32(1 / 255), as GPUs divide. It differs for half of the bytes.
  kWholeNumber,  // k
};

constexpr Narrowing kNarrowings[] = {Narrowing::kOver255, Narrowing::kTimes255th,
                                     Narrowing::kWholeNumber};

// A product with 1 / 255 is not the quotient for every byte, but that of 3k with 1 / 765 is.
constexpr Scale scale_of(Narrowing narrowing) {
  constexpr Scale kScales[] = {{}, {3, 1.0f / 765}, {1, 1.0f / 255}, {1, 1}};
  return kScales[static_cast<size_t>(narrowing)];
}

// From the bytes back to their floats.
constexpr Conversion widening(Scale scale) {
  return {Input::kUint8, Float::kFloat32, scale, nullptr, nullptr, kValuesAtOnce};
}

}  // namespace fastframes
