// AVX2's vectors of bytes, in the form that pixels_loops.hpp asks for.
#pragma once

#include "kernels/avx2_lanes.hpp"

namespace fastframes::avx2 {
namespace {

struct ByteVectors {
  using Bytes = Lanes::Vector;

  static Bytes bytes(Byte value) { return Bytes(_mm256_set1_epi8(static_cast<char>(value))); }
  static Bytes blend(Bytes a, Bytes b, Bytes mask) {
    return Bytes(_mm256_blendv_epi8(__m256i(a), __m256i(b), __m256i(mask)));
  }
  static Bytes shuffled(const Byte* low, Bytes order) {
    return Bytes(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(low)), __m256i(order)));
  }
  template <class Vector>
  static void stream(Byte* to, Vector vector) {
    put32<true>(to, __m256i(vector));
  }
};

}  // namespace
}  // namespace fastframes::avx2
