// Compiled for AVX-512. Like avx2.cpp, it uses no inline function of the standard library.
#include <immintrin.h>

#include "kernels/pixels_loops.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx512 {
namespace {

struct Pixels {
  using Bytes = Byte __attribute__((vector_size(64)));
  using Words = uint32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));

  static Floats floats(float value) { return _mm512_set1_ps(value); }
  static Floats from_bytes(const Byte* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(vector_at<__m128i>(from)));
  }
  static Floats from_words(const Byte* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(vector_at<__m256i>(from)));
  }
  static Bytes float16s(Floats a, Floats b) { return joined(float16s(a), float16s(b)); }
  template <bool MayBeNan>
  static Bytes bfloat16s(Floats a, Floats b) {
    return joined(_mm512_cvtepi32_epi16(__m512i(rounded_to_bfloat16<MayBeNan, Words>(a) >> 16)),
                  _mm512_cvtepi32_epi16(__m512i(rounded_to_bfloat16<MayBeNan, Words>(b) >> 16)));
  }
  static void stream(Byte* to, Bytes vector) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(vector));
  }

 private:
  static __m256i float16s(Floats value) {
    return _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  }
  static Bytes joined(__m256i low, __m256i high) {
    return Bytes(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
  }
};

}  // namespace
}  // namespace fastframes::avx512

// A window's rows start anywhere, so each load and store of 64 bytes would span two cache lines.
constinit const fastframes::PixelKernels fastframes::kAvx512Pixels{
    avx2::cut_rows, copy_out<avx512::Pixels>, convert<avx512::Pixels>};
