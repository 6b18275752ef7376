// AVX2's vectors of bytes, in the form that pixels_loops.hpp asks for.
#pragma once

#include "kernels/avx2_lanes.hpp"

namespace fastframes::avx2 {
namespace {

struct ByteVectors {
  using Bytes = Lanes::Vector;

  static Bytes bytes(Byte value) { return Bytes(_mm256_set1_epi8(static_cast<char>(value))); }
  static Bytes blend(Bytes a, Bytes b, Bytes mask) {
    // GCC would make the intrinsic compare the mask with zero first.
    asm("vpblendvb %2, %1, %0, %0" : "+x"(a) : "xm"(b), "x"(mask));
    return a;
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
