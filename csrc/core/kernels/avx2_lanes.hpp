// AVX2's loads, stores and shuffles, in the form that weave.hpp asks for.
#pragma once

#include <immintrin.h>

#include "kernels/weave.hpp"

namespace fastframes::avx2 {
namespace {

inline __m256i load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
inline __m128i load16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
inline __m128i load8(const void* from) {
  return _mm_loadl_epi64(static_cast<const __m128i*>(from));
}
inline void store32(void* to, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}
inline void store16(void* to, __m128i value) { _mm_storeu_si128(static_cast<__m128i*>(to), value); }
inline void store8(void* to, __m128i value) { _mm_storel_epi64(static_cast<__m128i*>(to), value); }

inline __m256i load_lanes(const Byte* low, const Byte* high) {
  return _mm256_set_m128i(load16(high), load16(low));
}

inline __m256i in_both_lanes(__m128i lane) { return _mm256_set_m128i(lane, lane); }

inline bool is_aligned(const void* address, size_t to) {
  return reinterpret_cast<std::uintptr_t>(address) % to == 0;
}

// With `Bypass` they go around the cache, and `to` must be aligned.
template <bool Bypass>
void put16(Byte* to, __m128i value) {
  Bypass ? _mm_stream_si128(reinterpret_cast<__m128i*>(to), value) : store16(to, value);
}

template <bool Bypass>
void put32(Byte* to, __m256i value) {
  Bypass ? _mm256_stream_si256(reinterpret_cast<__m256i*>(to), value) : store32(to, value);
}

// Transposes the 4x4 matrix of 32-bit cells in each 128-bit lane.
inline void transpose(__m256i (&rows)[4]) {
  const __m256i low01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
  const __m256i high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
  const __m256i low23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
  const __m256i high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
  rows[0] = _mm256_unpacklo_epi64(low01, low23);
  rows[1] = _mm256_unpackhi_epi64(low01, low23);
  rows[2] = _mm256_unpacklo_epi64(high01, high23);
  rows[3] = _mm256_unpackhi_epi64(high01, high23);
}

// Transposes the 4x4 matrix of bytes in each 128-bit lane.
inline __m256i transposed(__m256i bytes) {
  return _mm256_shuffle_epi8(
      bytes, in_both_lanes(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)));
}

struct Lanes {
  using Vector = Byte __attribute__((vector_size(32)));

  static Vector load(const Byte* from) { return Vector(load32(from)); }
  static void store(Byte* to, Vector vector) { store32(to, __m256i(vector)); }
  static Vector gather(const Byte* from, size_t step) {
    return Vector(step == 16 ? load32(from) : load_lanes(from, from + step));
  }
  static Vector shuffle(Vector vector, const Byte* order) {
    return Vector(_mm256_shuffle_epi8(__m256i(vector), _mm256_broadcastsi128_si256(load16(order))));
  }

  template <bool Bypass, size_t Count>
  [[gnu::always_inline]] static void scatter(Byte* to, const Vector (&vectors)[Count]) {
#pragma GCC unroll 16
    for (size_t i = 0; i < Count; ++i) {
      put16<Bypass>(to + 16 * i, _mm256_castsi256_si128(__m256i(vectors[i])));
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < Count; ++i) {
      put16<Bypass>(to + 16 * (Count + i), _mm256_extracti128_si256(__m256i(vectors[i]), 1));
    }
  }

  template <size_t Count>
  [[gnu::always_inline]] static void deal(const Vector (&woven)[Count], Vector (&apart)[Count]) {
    if constexpr (Count == 4) {
      __m256i rows[4];
      for (size_t i = 0; i < 4; ++i) rows[i] = transposed(__m256i(woven[i]));
      transpose(rows);
      for (size_t i = 0; i < 4; ++i) apart[i] = Vector(rows[i]);
    } else {
      deal_by_table<Lanes>(woven, apart);
    }
  }

  template <size_t Count>
  [[gnu::always_inline]] static void collect(const Vector (&apart)[Count], Vector (&woven)[Count]) {
    if constexpr (Count == 2) {
      woven[0] = Vector(_mm256_unpacklo_epi8(__m256i(apart[0]), __m256i(apart[1])));
      woven[1] = Vector(_mm256_unpackhi_epi8(__m256i(apart[0]), __m256i(apart[1])));
    } else if constexpr (Count == 4) {
      Vector low[2], high[2];
      collect<2>({apart[0], apart[1]}, low);
      collect<2>({apart[2], apart[3]}, high);
      for (size_t i = 0; i < 2; ++i) {
        woven[2 * i] = Vector(_mm256_unpacklo_epi16(__m256i(low[i]), __m256i(high[i])));
        woven[2 * i + 1] = Vector(_mm256_unpackhi_epi16(__m256i(low[i]), __m256i(high[i])));
      }
    } else {
      collect_by_table<Lanes>(apart, woven);
    }
  }
};

}  // namespace
}  // namespace fastframes::avx2
