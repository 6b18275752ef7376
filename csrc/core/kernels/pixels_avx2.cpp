// Compiled for AVX2. Like avx2.cpp, it uses no inline function of the standard library.
#include "kernels/avx2_bytes.hpp"
#include "kernels/pixels_loops.hpp"

namespace fastframes::avx2 {
namespace {

struct Pixels : ByteVectors {
  using Words = uint32_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));

  static Floats floats(float value) { return _mm256_set1_ps(value); }
  static Floats from_bytes(const Byte* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(load8(from)));
  }
  static Floats from_words(const Byte* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load16(from)));
  }
  static Bytes float16s(Floats a, Floats b) {
    return Bytes(_mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)));
  }
  template <bool MayBeNan>
  static Bytes bfloat16s(Floats a, Floats b) {
    const __m256i by_lane =
        _mm256_packus_epi32(__m256i(rounded_to_bfloat16<MayBeNan, Words>(a) >> 16),
                            __m256i(rounded_to_bfloat16<MayBeNan, Words>(b) >> 16));
    return Bytes(_mm256_permute4x64_epi64(by_lane, 0xd8));
  }
};

}  // namespace
}  // namespace fastframes::avx2

constinit const fastframes::PixelKernels fastframes::kAvx2Pixels{copy<avx2::Pixels>,
                                                                 convert<avx2::Pixels>};
