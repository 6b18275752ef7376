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

// The two terms of kOver255 give the exact quotient for every byte, fused or not, without dividing.
constexpr Scale scale_of(Narrowing narrowing) {
  constexpr Scale kScales[] = {{}, {0x1.01p-8f, 0x1.010102p-24f}, {0x1.010102p-8f, 0}, {1, 0}};
  return kScales[static_cast<size_t>(narrowing)];
}

// From the bytes back to their floats.
constexpr Conversion widening(Scale scale) {
  return {Input::kUint8, Float::kFloat32, scale, kNoMeans, nullptr, kValuesAtOnce};
}

}  // namespace fastframes
