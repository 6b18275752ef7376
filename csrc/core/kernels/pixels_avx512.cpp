// Compiled for AVX-512. Like avx2.cpp, it uses no inline function of the standard library.
#include "kernels/avx2_bytes.hpp"
#include "kernels/pixels_loops.hpp"

namespace fastframes::avx512 {
namespace {

// Rows are read 32 bytes at a time, since a vector may hold the end of only one.
struct Pixels : avx2::ByteVectors {
  using Words = uint32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));

  static void scaled(Bytes bytes, Scale scale, Floats* to) {
    const __m128i halves[] = {_mm256_castsi256_si128(__m256i(bytes)),
                              _mm256_extracti128_si256(__m256i(bytes), 1)};
    for (size_t i = 0; i < 2; ++i) {
      const Floats whole = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(halves[i]));
      to[i] = whole * static_cast<float>(scale.times) * scale.factor;
    }
  }
  static void of_words(Bytes words, Floats* to) {
    to[0] = _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(__m256i(words)));
  }
  // In registers, since a load would have to wait for the two stores that it spans.
  static Floats of_halves(Bytes low, Bytes high) {
    return Floats(joined(__m256i(low), __m256i(high)));
  }
  static Words float16s(Floats a, Floats b) { return joined(float16s(a), float16s(b)); }
  template <bool MayBeNan>
  static Words bfloat16s(Floats a, Floats b) {
    return joined(_mm512_cvtepi32_epi16(__m512i(rounded_to_bfloat16<MayBeNan, Words>(a) >> 16)),
                  _mm512_cvtepi32_epi16(__m512i(rounded_to_bfloat16<MayBeNan, Words>(b) >> 16)));
  }
  template <class Vector>
  static void stream(Byte* to, Vector vector) {
    if constexpr (sizeof vector == 64) {
      _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(vector));
    } else {
      ByteVectors::stream(to, vector);
    }
  }

 private:
  static __m256i float16s(Floats value) {
    return _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  }
  static Words joined(__m256i low, __m256i high) {
    return Words(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
  }
};

// For rows that are long enough to be copied a cache line at a time.
struct WholeLines {
  using Bytes = Byte __attribute__((vector_size(64)));

  static Bytes bytes(Byte value) { return Bytes(_mm512_set1_epi8(static_cast<char>(value))); }
  static Bytes blend(Bytes a, Bytes b, Bytes mask) {
    constexpr int kFirstChooses = 0xca;
    return Bytes(_mm512_ternarylogic_epi64(__m512i(mask), __m512i(b), __m512i(a), kFirstChooses));
  }
  static Bytes shuffled(const Byte* low, Bytes order) {
    return Bytes(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(avx2::load16(low)), __m512i(order)));
  }
  static void stream(Byte* to, Bytes line) { Pixels::stream(to, line); }
};

void copy_rows(const WindowRows& from, size_t size, Byte* to, bool bypass_cache) {
  (from.inside >= kLine ? copy<WholeLines> : copy<Pixels>)(from, size, to, bypass_cache);
}

}  // namespace
}  // namespace fastframes::avx512

constinit const fastframes::PixelKernels fastframes::kAvx512Pixels{avx512::copy_rows,
                                                                   convert<avx512::Pixels>};
