// Compiled for AVX-512. Like avx2.cpp, it uses no inline function of the standard library. A vector
// holds two blocks, with a group in each 64-bit cell.
#include <immintrin.h>

#include "kernels/planes_scalar.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx512 {
namespace {

// What a group needs, by its width code.
struct ByCode {
  // Byte i has the first bit of residual i, and its top bit says whether the group has an i-th
  // byte.
  uint64_t starts[8];
  // Matrices of bits that keep a residual's width and fill the rest of its byte with its sign.
  uint64_t extensions[8];
  // Packing joins neighbouring bytes, then 16-bit cells, then 32-bit ones. These are the bits that
  // stay where they are in each step, and how far the others move in the first.
  uint64_t staying[3][8];
  uint64_t shifts[8];
};

constexpr ByCode kByCode = [] {
  ByCode table{};
  for (size_t code = 1; code < 8; ++code) {
    const size_t width = width_of(code);
    table.staying[0][code] = ((uint64_t{1} << width) - 1) * 0x1000100010001;
    table.staying[1][code] = ((uint64_t{1} << 2 * width) - 1) * 0x100000001;
    table.staying[2][code] = (uint64_t{1} << 4 * width) - 1;
    table.shifts[code] = 8 - width;
    for (size_t i = 0; i < 8; ++i) {
      table.starts[code] |= uint64_t{i * width | (i < width ? 0x80 : 0)} << 8 * i;
      table.extensions[code] |= uint64_t{1} << (i < width ? i : width - 1) << 8 * (7 - i);
    }
  }
  return table;
}();

// The low three bits of each cell are a width code from these two entries.
__m512i spread_codes(uint32_t entries) {
  return _mm512_srlv_epi64(_mm512_set1_epi32(static_cast<int>(entries)),
                           _mm512_setr_epi64(0, 3, 6, 9, 16, 19, 22, 25));
}

__m512i look_up(const uint64_t* table, __m512i codes) {
  return _mm512_permutexvar_epi64(codes, _mm512_loadu_si512(table));
}

__m512i unpack_two(uint32_t entries, const Byte*& from) {
  const __m512i codes = spread_codes(entries), starts = look_up(kByCode.starts, codes);
  const uint64_t taken = _mm512_movepi8_mask(starts);
  // Expanding straight from memory is microcoded on AMD, and the asm keeps compilers from it.
  __m512i packed = _mm512_loadu_si512(from);
  asm("" : "+v"(packed));
  from += __builtin_popcountll(taken);
  const __m512i groups = _mm512_gf2p8affine_epi64_epi8(
      _mm512_multishift_epi64_epi8(starts, _mm512_maskz_expand_epi8(taken, packed)),
      look_up(kByCode.extensions, codes), 0);
  return _mm512_permutex_epi64(groups, 0xd8);
}

template <bool Add>
const Byte* unpack(const Byte* packed, size_t entries, bool is_full, Byte* plane) {
  const auto put = [&](size_t skipped, __m256i block) {
    auto* to = reinterpret_cast<__m256i*>(plane + skipped * kBlockBytes);
    _mm256_storeu_si256(to, Add ? _mm256_add_epi8(_mm256_loadu_si256(to), block) : block);
    plane += (skipped + 1) * kBlockBytes;
  };
  const Byte* from = packed + 2 * entries;
#pragma GCC unroll 2
  for (const Byte* end = packed + (is_full ? entries / 2 * 4 : 0); packed != end; packed += 4) {
    const __m512i blocks = unpack_two(load<uint32_t>(packed), from);
    _mm512_storeu_si512(plane, Add ? _mm512_add_epi8(_mm512_loadu_si512(plane), blocks) : blocks);
    plane += 2 * kBlockBytes;
  }
  if (is_full) entries %= 2;
  for (; entries >= 2; entries -= 2, packed += 4) {
    const uint32_t two = load<uint32_t>(packed);
    const __m512i blocks = unpack_two(two, from);
    put(two >> 12 & 15, _mm512_castsi512_si256(blocks));
    put(two >> 28, _mm512_extracti64x4_epi64(blocks, 1));
  }
  if (entries != 0) {
    const uint32_t one = load<std::uint16_t>(packed);
    put(one >> 12, _mm512_castsi512_si256(unpack_two(one, from)));
  }
  return from;
}

// Byte i of the result has, for group i, bit j if any residual needs more than j bits.
uint64_t bits_used(__m512i residuals) {
  // The sign goes to the lowest bit, and is taken out of the others.
  const __m512i folded = _mm512_gf2p8affine_epi64_epi8(
      residuals, _mm512_set1_epi64(static_cast<long long>(0x808182848890a0c0)), 0);
  const __m512i by_bit = _mm512_gf2p8affine_epi64_epi8(
      _mm512_set1_epi64(static_cast<long long>(0x8040201008040201)), folded, 0);
  return _mm512_test_epi8_mask(by_bit, by_bit);
}

// The width codes of four blocks, 16 bits for each.
uint64_t codes_of(__m512i first, __m512i second) {
  const __m128i used = _mm_set_epi64x(static_cast<long long>(bits_used(second)),
                                      static_cast<long long>(bits_used(first)));
  const __m128i nibble = _mm_set1_epi8(15);
  const __m128i by_low = _mm_setr_epi8(0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4);
  const __m128i by_high = _mm_setr_epi8(0, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7);
  const __m128i codes = _mm_max_epu8(_mm_shuffle_epi8(by_low, used & nibble),
                                     _mm_shuffle_epi8(by_high, _mm_srli_epi16(used, 4) & nibble));
  const __m128i pairs = _mm_maddubs_epi16(codes, _mm_set1_epi16(64 << 8 | 1));
  const __m128i all = _mm_madd_epi16(pairs, _mm_set1_epi32(8 << 16 | 1));
  return static_cast<uint64_t>(_mm_cvtsi128_si64(_mm_packus_epi32(all, all)));
}

size_t cost(const Byte* a, const Byte* b) {
  const auto less = [=](size_t at) {
    return _mm512_sub_epi8(_mm512_loadu_si512(a + at), _mm512_loadu_si512(b + at));
  };
  return blocks_cost(codes_of(less(0), less(64)));
}

Byte* pack_two(uint32_t entries, const Byte* first, const Byte* second, Byte* to) {
  const auto block = [](const Byte* from) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  };
  const __m512i codes = spread_codes(entries);
  __m512i shifts = look_up(kByCode.shifts, codes);
  __m512i groups = _mm512_permutex_epi64(
      _mm512_inserti64x4(_mm512_castsi256_si512(block(first)), block(second), 1), 0xd8);
#pragma GCC unroll 3
  for (const auto& staying : kByCode.staying) {
    constexpr int kFirstChooses = 0xca;
    groups = _mm512_ternarylogic_epi64(look_up(staying, codes), groups,
                                       _mm512_srlv_epi64(groups, shifts), kFirstChooses);
    shifts = _mm512_add_epi64(shifts, shifts);
  }
  const uint64_t taken = _mm512_movepi8_mask(look_up(kByCode.starts, codes));
  // Merging, since zeroing waits for the register's last value on AMD.
  _mm512_storeu_si512(to, _mm512_mask_compress_epi8(groups, taken, groups));
  return to + __builtin_popcountll(taken);
}

PackedSize pack(const Byte* residuals, size_t size, Byte* packed) {
  const size_t count = write_entries(residuals, size, packed, [](const Byte* four) {
    return codes_of(_mm512_loadu_si512(four), _mm512_loadu_si512(four + 64));
  });
  Byte* to = packed + 2 * count;
  for (size_t i = 0; i + 2 <= count; i += 2) {
    const uint32_t two = load<uint32_t>(packed + 2 * i);
    const Byte* first = residuals + (two >> 12 & 15) * kBlockBytes;
    residuals = first + ((two >> 28) + 2) * kBlockBytes;
    to = pack_two(two, first, residuals - kBlockBytes, to);
  }
  if (count % 2 != 0) {
    const uint32_t one = load<std::uint16_t>(packed + 2 * (count - 1));
    residuals += (one >> 12) * kBlockBytes;
    to = pack_two(one, residuals, residuals, to);
  }
  return {count, static_cast<size_t>(to - packed)};
}

// By columns of 64 bytes, whose sums stay in a register.
template <bool Add>
void sum_down(const Byte* residuals, size_t size, size_t stride, Byte* plane) {
  for (size_t column = 0; column < stride && column < size; column += 64) {
    const uint64_t inside = _bzhi_u64(~uint64_t{0}, stride - column < 64 ? stride - column : 64);
    __m512i sum = _mm512_setzero_si512();
#pragma GCC unroll 2
    for (size_t at = column; at < size; at += stride) {
      sum = _mm512_add_epi8(sum, _mm512_loadu_si512(residuals + at));
      const __m512i before = Add ? _mm512_loadu_si512(plane + at) : _mm512_setzero_si512();
      _mm512_mask_storeu_epi8(plane + at, inside, _mm512_add_epi8(before, sum));
    }
  }
}

void integrate(Byte* residuals, size_t size, size_t stride, Byte* plane, bool add) {
  // In a narrower image each load would overlap the store before it, and wait for it.
  if (stride < 64) return kAvx2Planes.integrate(residuals, size, stride, plane, add);
  avx2::sum_across(residuals, stride < size ? stride : size);
  (add ? sum_down<true> : sum_down<false>)(residuals, size, stride, plane);
}

// For each third of 64 RGB pixels: which byte of red and green comes where, and which are blue's.
struct RgbOrders {
  Byte places[3][64];
  uint64_t masks[3];
};

constexpr RgbOrders kRgbOrders = [] {
  RgbOrders orders{};
  for (size_t i = 0; i < 3 * 64; ++i) {
    orders.places[i / 64][i % 64] = static_cast<Byte>(i / 3 + (i % 3 == 1 ? 64 : 0));
    orders.masks[i / 64] |= uint64_t{i % 3 == 2} << i % 64;
  }
  return orders;
}();

template <bool Bypass>
void combine_rgb(const Byte* planes, const StripShape shape, Byte* frame) {
  const uint64_t colour = shape.colour ? ~uint64_t{0} : 0;
  size_t done = 0;
  for (; done + 64 <= shape.pixels; done += 64) {
    const __m512i green = _mm512_loadu_si512(planes + shape.plane_step + done);
    const auto restored = [&](size_t channel) {
      const __m512i plane = _mm512_loadu_si512(planes + channel * shape.plane_step + done);
      return _mm512_mask_add_epi8(plane, colour, plane, green);
    };
    const __m512i red = restored(0), blue = restored(2);
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; ++i) {
      const __m512i order = _mm512_loadu_si512(kRgbOrders.places[i]);
      const __m512i line = _mm512_mask_permutexvar_epi8(_mm512_permutex2var_epi8(red, order, green),
                                                        kRgbOrders.masks[i], order, blue);
      auto* to = reinterpret_cast<__m512i*>(frame + 3 * done + 64 * i);
      Bypass ? _mm512_stream_si512(to, line) : _mm512_storeu_si512(to, line);
    }
  }
  if (done == shape.pixels) return;
  StripShape rest = shape;
  rest.pixels -= done;
  avx2::combine(planes + done, rest, frame + 3 * done, Bypass);
}

void combine(const Byte* planes, const StripShape& shape, Byte* frame, bool bypass_cache) {
  const bool is_rgb = shape.channels == 3 && shape.channel_step == 1;
  if (!is_rgb || (bypass_cache && reinterpret_cast<std::uintptr_t>(frame) % 64 != 0)) {
    return avx2::combine(planes, shape, frame, bypass_cache);
  }
  (bypass_cache ? combine_rgb<true> : combine_rgb<false>)(planes, shape, frame);
}

// For each channel of 64 RGB pixels: where its bytes lie, and which of them in the last third.
constexpr RgbOrders kRgbPlaces = [] {
  RgbOrders orders{};
  for (size_t i = 0; i < 3 * 64; ++i) {
    orders.places[i % 3][i / 3] = static_cast<Byte>(i % 128);
    orders.masks[i % 3] |= uint64_t{i >= 128} << i / 3;
  }
  return orders;
}();

void separate(const Byte* frame, const Byte* previous, const StripShape& given, Byte* planes) {
  StripShape shape = given;
  const bool is_rgb = shape.channels == 3 && shape.channel_step == 1;
  const uint64_t colour = shape.colour ? ~uint64_t{0} : 0;
  size_t done = 0;
  for (; is_rgb && done + 64 <= shape.pixels; done += 64) {
    const auto third = [&](size_t i) {
      const __m512i now = _mm512_loadu_si512(frame + 3 * done + 64 * i);
      return previous ? _mm512_sub_epi8(now, _mm512_loadu_si512(previous + 3 * done + 64 * i))
                      : now;
    };
    const __m512i first = third(0), second = third(1), last = third(2);
    const auto channel = [&](size_t c) {
      const __m512i order = _mm512_loadu_si512(kRgbPlaces.places[c]);
      return _mm512_mask_permutexvar_epi8(_mm512_permutex2var_epi8(first, order, second),
                                          kRgbPlaces.masks[c], order, last);
    };
    const __m512i red = channel(0), green = channel(1), blue = channel(2);
    _mm512_storeu_si512(planes + done, _mm512_mask_sub_epi8(red, colour, red, green));
    _mm512_storeu_si512(planes + shape.plane_step + done, green);
    _mm512_storeu_si512(planes + 2 * shape.plane_step + done,
                        _mm512_mask_sub_epi8(blue, colour, blue, green));
  }
  if ((shape.pixels -= done) == 0) return;
  avx2::separate(frame + 3 * done, previous ? previous + 3 * done : nullptr, shape, planes + done);
}

}  // namespace
}  // namespace fastframes::avx512

constinit const fastframes::PlaneKernels fastframes::kAvx512Planes{
    avx512::pack,      avx512::cost,   avx512::unpack<false>, avx512::unpack<true>,
    avx512::integrate, differentiate,  avx512::separate,      avx512::combine,
    narrow_plainly,    avx512::colour, avx512::emit_colour};
