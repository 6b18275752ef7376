// From a video's planes to RGB. Like avx2.cpp, it uses no inline function of the standard library.
#include "kernels/avx2_lanes.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx2 {
namespace {

// The even and the odd pixels are worked on apart, so that each lines up with its U and V. So of a
// channel's 32 pixels, `put(row, x, red, green, blue)` gets eight even and then eight odd ones in
// each lane.
template <class Put>
void each_vector(const VideoRows& rows, const Colours& colours, Put put) {
  const auto [upper, lower, chroma, width] = rows;
  const auto all = [](int value) { return _mm256_set1_epi16(static_cast<short>(value)); };
  const __m256i black = all(8 * colours.black), luma = all(colours.luma);
  const __m256i red_v = all(colours.red_v), green_u = all(colours.green_u);
  const __m256i green_v = all(colours.green_v), blue_u = all(colours.blue_u);
  const auto centred = [&](const Byte* from) {
    return _mm256_sub_epi16(_mm256_slli_epi16(_mm256_cvtepu8_epi16(load16(from)), 3), all(8 * 128));
  };
  const auto term = [&](__m256i y, int times) {
    return _mm256_mulhi_epi16(_mm256_sub_epi16(_mm256_maddubs_epi16(y, all(times)), black), luma);
  };
  for (size_t next = 0; next < width; next += 32) {
    const size_t x = next + 32 <= width ? next : width - 32;
    const __m256i u = centred(chroma + x / 2), v = centred(chroma + (width + x) / 2);
    const __m256i red = _mm256_mulhi_epi16(v, red_v), blue = _mm256_mulhi_epi16(u, blue_u);
    const __m256i green =
        _mm256_add_epi16(_mm256_mulhi_epi16(u, green_u), _mm256_mulhi_epi16(v, green_v));
    const auto put_row = [&](size_t row, __m256i y) {
      const __m256i even = term(y, 8), odd = term(y, 8 << 8);
      const auto channel = [&](__m256i own) {
        return _mm256_packus_epi16(_mm256_add_epi16(even, own), _mm256_add_epi16(odd, own));
      };
      put(row, x, channel(red), channel(green), channel(blue));
    };
    put_row(0, load32(upper + x));
    put_row(1, load32(lower + x));
  }
}

// Sixteen pixels make three lanes of RGB. No two channels want one place of a lane, so each channel
// is shuffled once, and the lanes are blends of the three.
struct Weave {
  alignas(16) Byte orders[3][16];
  alignas(16) Byte thirds[3][16];  // 255 where the place leaves this remainder
};

constexpr Weave kWeave = [] {
  Weave weave{};
  for (size_t at = 0; at < 48; ++at) {
    const size_t pixel = at / 3;
    weave.orders[at % 3][at % 16] = static_cast<Byte>(pixel / 2 + pixel % 2 * 8);
    if (at < 16) weave.thirds[at % 3][at] = 255;
  }
  return weave;
}();

template <bool Bypass>
void emit_rows(const VideoRows& rows, const Colours& colours, Byte* to) {
  const auto lanes = [](const Byte* table) { return in_both_lanes(load16(table)); };
  const size_t width = rows.width;
  each_vector(rows, colours, [&](size_t row, size_t x, __m256i red, __m256i green, __m256i blue) {
    red = _mm256_shuffle_epi8(red, lanes(kWeave.orders[0]));
    green = _mm256_shuffle_epi8(green, lanes(kWeave.orders[1]));
    blue = _mm256_shuffle_epi8(blue, lanes(kWeave.orders[2]));
    const auto blend = [&](__m256i first, __m256i second, __m256i third) {
      const __m256i two = _mm256_blendv_epi8(first, second, lanes(kWeave.thirds[1]));
      return _mm256_blendv_epi8(two, third, lanes(kWeave.thirds[2]));
    };
    const __m256i a = blend(red, green, blue), b = blend(green, blue, red),
                  c = blend(blue, red, green);
    Byte* const place = to + 3 * (row * width + x);
    put16<Bypass>(place, _mm256_castsi256_si128(a));
    put16<Bypass>(place + 16, _mm256_castsi256_si128(b));
    put16<Bypass>(place + 32, _mm256_castsi256_si128(c));
    put16<Bypass>(place + 48, _mm256_extracti128_si256(a, 1));
    put16<Bypass>(place + 64, _mm256_extracti128_si256(b, 1));
    put16<Bypass>(place + 80, _mm256_extracti128_si256(c, 1));
  });
}

}  // namespace

void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step) {
  const __m256i in_turn =
      in_both_lanes(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
  const size_t width = rows.width;
  each_vector(rows, colours, [=](size_t row, size_t x, __m256i r, __m256i g, __m256i b) {
    Byte* const to = red + row * width + x;
    store32(to, _mm256_shuffle_epi8(r, in_turn));
    store32(to + step, _mm256_shuffle_epi8(g, in_turn));
    store32(to + 2 * step, _mm256_shuffle_epi8(b, in_turn));
  });
}

void emit_colour(const VideoRows& rows, const Colours& colours, Byte* to, bool bypass_cache) {
  const bool streams = bypass_cache && is_aligned(to, 16) && rows.width % 32 == 0;
  (streams ? emit_rows<true> : emit_rows<false>)(rows, colours, to);
}

}  // namespace fastframes::avx2
