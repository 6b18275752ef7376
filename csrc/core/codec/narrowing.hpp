// Frames are often made from fewer bytes: floats from bytes, or RGB from a video's planes. Where
// every value is, those bytes are stored.
#pragma once

#include "kernels/pixels.hpp"

namespace fastframes {

// What the byte k of a track stands for. The numbers are in files.
enum class Narrowing : Byte {
  kNone,         // itself
  kOver255,      // k / 255, correctly rounded
  kTimes255th,   // k * float32(1 / 255), as GPUs divide. It differs for half of the bytes.
  kWholeNumber,  // k
  // Y, U or V, as video_planes.hpp says, under the colours of:
  kBt601,
  kBt709,
  kJpeg,  // BT.601 over the full range
};

constexpr bool is_video(Narrowing narrowing) { return narrowing >= Narrowing::kBt601; }

// How many bytes a stored one stands for.
constexpr size_t narrowing_factor(Narrowing narrowing) {
  return narrowing == Narrowing::kNone ? 1 : is_video(narrowing) ? 2 : 4;
}

constexpr Narrowing kNarrowings[] = {Narrowing::kOver255,     Narrowing::kTimes255th,
                                     Narrowing::kWholeNumber, Narrowing::kBt601,
                                     Narrowing::kBt709,       Narrowing::kJpeg};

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
