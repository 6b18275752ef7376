// Compiled for AVX2. Like avx2.cpp, it uses no inline function of the standard library.
#include "kernels/avx2_bytes.hpp"
#include "kernels/pixels_loops.hpp"

namespace fastframes::avx2 {
namespace {

struct Pixels : ByteVectors {
  using Words = uint32_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));

  // A 16-bit value below the upper half of 2^23 makes the float 2^23 plus that value.
  static void scaled(Bytes bytes, Scale scale, Floats* to) {
    const __m256i by_lane =
        _mm256_permutevar8x32_epi32(__m256i(bytes), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    const __m256i zero = _mm256_setzero_si256(), upper_half = _mm256_set1_epi16(0x4b00);
    const __m256i halves[] = {_mm256_unpacklo_epi8(by_lane, zero),
                              _mm256_unpackhi_epi8(by_lane, zero)};
    const auto product = [&](__m256i raised) {
      return _mm256_fmsub_ps(_mm256_castsi256_ps(raised), _mm256_set1_ps(scale.factor),
                             _mm256_set1_ps(scale.factor * 0x1p23f));
    };
    for (size_t i = 0; i < 2; ++i) {
      const __m256i words =
          _mm256_mullo_epi16(halves[i], _mm256_set1_epi16(static_cast<short>(scale.times)));
      to[2 * i] = product(_mm256_unpacklo_epi16(words, upper_half));
      to[2 * i + 1] = product(_mm256_unpackhi_epi16(words, upper_half));
    }
  }
  static void of_words(Bytes words, Floats* to) {
    const __m256i by_lane = _mm256_permute4x64_epi64(__m256i(words), 0xd8);
    to[0] = _mm256_cvtepi32_ps(_mm256_unpacklo_epi16(by_lane, _mm256_setzero_si256()));
    to[1] = _mm256_cvtepi32_ps(_mm256_unpackhi_epi16(by_lane, _mm256_setzero_si256()));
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
