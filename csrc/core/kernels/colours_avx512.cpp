// From a video's planes to RGB. Like avx2.cpp, it uses no inline function of the standard library.
#include <immintrin.h>

#include "kernels/x86.hpp"

namespace fastframes::avx512 {
namespace {

constexpr size_t kPixels = 64;

// As in colours_avx2.cpp: `put(row, x, red, green, blue)` gets eight even and then eight odd pixels
// in each lane. The rows must be kPixels or wider.
template <class Put>
void each_vector(const VideoRows& rows, const Colours& colours, Put put) {
  const auto [upper, lower, chroma, width] = rows;
  const auto all = [](int value) { return _mm512_set1_epi16(static_cast<short>(value)); };
  const __m512i black = all(8 * colours.black), luma = all(colours.luma);
  const __m512i red_v = all(colours.red_v), green_u = all(colours.green_u);
  const __m512i green_v = all(colours.green_v), blue_u = all(colours.blue_u);
  const auto centred = [&](const Byte* from) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    return _mm512_sub_epi16(_mm512_slli_epi16(_mm512_cvtepu8_epi16(bytes), 3), all(8 * 128));
  };
  const auto term = [&](__m512i y, int times) {
    return _mm512_mulhi_epi16(_mm512_sub_epi16(_mm512_maddubs_epi16(y, all(times)), black), luma);
  };
  for (size_t next = 0; next < width; next += kPixels) {
    const size_t x = next + kPixels <= width ? next : width - kPixels;
    const __m512i u = centred(chroma + x / 2), v = centred(chroma + (width + x) / 2);
    const __m512i red = _mm512_mulhi_epi16(v, red_v), blue = _mm512_mulhi_epi16(u, blue_u);
    const __m512i green =
        _mm512_add_epi16(_mm512_mulhi_epi16(u, green_u), _mm512_mulhi_epi16(v, green_v));
    const auto put_row = [&](size_t row, __m512i y) {
      const __m512i even = term(y, 8), odd = term(y, 8 << 8);
      const auto channel = [&](__m512i own) {
        return _mm512_packus_epi16(_mm512_add_epi16(even, own), _mm512_add_epi16(odd, own));
      };
      put(row, x, channel(red), channel(green), channel(blue));
    };
    put_row(0, _mm512_loadu_si512(upper + x));
    put_row(1, _mm512_loadu_si512(lower + x));
  }
}

struct Orders {
  Byte in_turn[kPixels];  // where each pixel lies
  // For each third of the RGB: which byte of red and green comes where, and which are blue's.
  Byte places[3][kPixels];
  uint64_t blues[3];
};

constexpr Orders kOrders = [] {
  Orders orders{};
  for (size_t i = 0; i < 3 * kPixels; ++i) {
    const size_t pixel = i / 3, place = pixel / 16 * 16 + pixel % 16 / 2 + pixel % 2 * 8;
    orders.in_turn[pixel] = static_cast<Byte>(place);
    orders.places[i / kPixels][i % kPixels] = static_cast<Byte>(place + (i % 3 == 1 ? kPixels : 0));
    orders.blues[i / kPixels] |= uint64_t{i % 3 == 2} << i % kPixels;
  }
  return orders;
}();

template <bool Bypass>
void emit_rows(const VideoRows& rows, const Colours& colours, Byte* to) {
  const size_t width = rows.width;
  each_vector(rows, colours, [=](size_t row, size_t x, __m512i red, __m512i green, __m512i blue) {
    auto* const lines = reinterpret_cast<__m512i*>(to + 3 * (row * width + x));
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; ++i) {
      const __m512i order = _mm512_loadu_si512(kOrders.places[i]);
      const __m512i line = _mm512_mask_permutexvar_epi8(_mm512_permutex2var_epi8(red, order, green),
                                                        kOrders.blues[i], order, blue);
      Bypass ? _mm512_stream_si512(lines + i, line) : _mm512_storeu_si512(lines + i, line);
    }
  });
}

}  // namespace

void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step) {
  const size_t width = rows.width;
  if (width < kPixels) return avx2::colour(rows, colours, red, step);
  const __m512i in_turn = _mm512_loadu_si512(kOrders.in_turn);
  each_vector(rows, colours, [=](size_t row, size_t x, __m512i r, __m512i g, __m512i b) {
    Byte* const to = red + row * width + x;
    _mm512_storeu_si512(to, _mm512_permutexvar_epi8(in_turn, r));
    _mm512_storeu_si512(to + step, _mm512_permutexvar_epi8(in_turn, g));
    _mm512_storeu_si512(to + 2 * step, _mm512_permutexvar_epi8(in_turn, b));
  });
}

void emit_colour(const VideoRows& rows, const Colours& colours, Byte* to, bool bypass_cache) {
  const bool has_whole_lines = (reinterpret_cast<std::uintptr_t>(to) | rows.width) % kPixels == 0;
  if (bypass_cache ? !has_whole_lines : rows.width < kPixels) {
    return avx2::emit_colour(rows, colours, to, bypass_cache);
  }
  (bypass_cache ? emit_rows<true> : emit_rows<false>)(rows, colours, to);
}

}  // namespace fastframes::avx512
