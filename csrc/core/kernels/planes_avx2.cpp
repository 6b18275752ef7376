// Compiled for AVX2. Like avx2.cpp, it uses no inline function of the standard library.
#include "kernels/avx2_lanes.hpp"
#include "kernels/scalar.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx2 {
namespace {

// Two groups are unpacked into 16-bit cells, a group to a lane. A shuffle gives each cell the two
// bytes that hold its residual. One product lifts the residual to the top of the cell, and the high
// half of another lowers it again with its sign. The tables go by the groups' six bits of an entry.
struct Unpacking {
  alignas(64) Byte orders[64][32];
  std::uint16_t lifts[64][16];
  std::uint16_t lowers[64][16];
  size_t sizes[64][4];  // in the first of each row
};

constexpr Unpacking kUnpacking = [] {
  Unpacking table{};
  for (size_t pair = 0; pair < 64; ++pair) {
    table.sizes[pair][0] = kPairSizes.of[pair];
    for (size_t cell = 0, bit = 0; cell < 16; ++cell) {
      const size_t width = width_of(cell < 8 ? pair % 8 : pair / 8);
      if (width == 0) continue;
      table.orders[pair][2 * cell] = static_cast<Byte>(bit / 8);
      table.orders[pair][2 * cell + 1] = static_cast<Byte>(bit / 8 + 1);
      table.lifts[pair][cell] = static_cast<std::uint16_t>(1 << (16 - width - bit % 8));
      table.lowers[pair][cell] = static_cast<std::uint16_t>(1 << width);
      bit += width;
    }
  }
  return table;
}();

// `row` is where the pair's row starts in each table.
__m256i unpack_pair(const Byte*& from, size_t row) {
  const auto* tables = reinterpret_cast<const Byte*>(&kUnpacking);
  asm("" : "+r"(row));  // Or compilers work out each address in a way of its own.
  const __m256i cells =
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(from)), load32(tables + row));
  const __m256i lifted =
      _mm256_mullo_epi16(cells, load32(tables + row + offsetof(Unpacking, lifts)));
  from += load<size_t>(tables + row + offsetof(Unpacking, sizes));
  return _mm256_mulhi_epi16(lifted, load32(tables + row + offsetof(Unpacking, lowers)));
}

template <bool Add, bool Full>
const Byte* unpack_blocks(const Byte* packed, size_t entries, Byte* plane) {
  const Byte* const end = packed + 2 * entries;
  const Byte* from = end;
#pragma GCC unroll 2
  for (; packed != end; packed += 2, plane += kBlockBytes) {
    const size_t entry = load<std::uint16_t>(packed);
    const __m256i even = unpack_pair(from, entry << 5 & 0x7e0);
    const __m256i odd = unpack_pair(from, entry >> 1 & 0x7e0);
    if (!Full) plane += (entry >> 12) * kBlockBytes;
    const __m256i block = _mm256_packs_epi16(even, odd);
    store32(plane, Add ? _mm256_add_epi8(load32(plane), block) : block);
  }
  return from;
}

template <bool Add>
const Byte* unpack(const Byte* packed, size_t entries, bool is_full, Byte* plane) {
  return (is_full ? unpack_blocks<Add, true> : unpack_blocks<Add, false>)(packed, entries, plane);
}

// One column of 32 bytes, whose sum stays in a register: a load of the row above would straddle
// recent stores and wait for them. `fresh` has the bytes that no other column has served.
template <bool Add>
void sum_column(const Byte* residuals, size_t at, size_t size, size_t stride, __m256i fresh,
                Byte* plane) {
  __m256i sum = _mm256_setzero_si256();
#pragma GCC unroll 2
  for (; at < size; at += stride) {
    sum = _mm256_add_epi8(sum, load32(residuals + at));
    store32(plane + at, Add ? _mm256_add_epi8(load32(plane + at), sum & fresh) : sum);
  }
}

template <bool Add>
void sum_down(const Byte* residuals, size_t size, size_t stride, Byte* plane) {
  const size_t width = stride < size ? stride : size < 32 ? 32 : size;
  size_t column = 0;
  for (; column + 32 <= width; column += 32) {
    sum_column<Add>(residuals, column, size, stride, _mm256_set1_epi8(-1), plane);
  }
  if (column == width) return;
  const __m256i fresh = load32(kPlateau.bytes + 32 + (width - column));
  sum_column<Add>(residuals, width - 32, size, stride, fresh, plane);
}

void integrate(Byte* residuals, size_t size, size_t stride, Byte* plane, bool add) {
  sum_across(residuals, stride < size ? stride : size);
  (add ? sum_down<true> : sum_down<false>)(residuals, size, stride, plane);
}

// `to` is `plane + green`, or `plane` if `green` is null.
template <bool Bypass>
void combine_plane(const Byte* plane, const Byte* green, size_t size, Byte* to) {
  const auto put_half = [=](size_t i) {
    put16<Bypass>(to + i,
                  green ? _mm_add_epi8(load16(plane + i), load16(green + i)) : load16(plane + i));
  };
  size_t i = 0;
  if (size >= 16 && !is_aligned(to, 32)) {
    put_half(0);
    i = 16;
  }
#pragma GCC unroll 2
  for (; i + 32 <= size; i += 32) {
    put32<Bypass>(
        to + i, green ? _mm256_add_epi8(load32(plane + i), load32(green + i)) : load32(plane + i));
  }
  if (i + 16 <= size) {
    put_half(i);
    i += 16;
  }
  for (; i < size; ++i) to[i] = static_cast<Byte>(plane[i] + (green ? green[i] : 0));
}

}  // namespace

void sum_across(Byte* bytes, size_t size) {
  const __m256i last_of_low_word = in_both_lanes(_mm_set_epi64x(0x0707070707070707, -1));
  const __m256i last_of_lane = _mm256_set1_epi8(15);
  __m256i carry = _mm256_setzero_si256();
  for (size_t i = 0; i < size; i += 32) {
    const __m256i before = load32(bytes + i);
    __m256i line = _mm256_add_epi8(before, _mm256_slli_epi64(before, 8));
    line = _mm256_add_epi8(line, _mm256_slli_epi64(line, 16));
    line = _mm256_add_epi8(line, _mm256_slli_epi64(line, 32));
    line = _mm256_add_epi8(line, _mm256_shuffle_epi8(line, last_of_low_word));
    const __m256i totals = _mm256_shuffle_epi8(line, last_of_lane);
    const __m256i swapped = _mm256_permute2x128_si256(totals, totals, 1);
    line = _mm256_add_epi8(line, _mm256_blend_epi32(_mm256_setzero_si256(), swapped, 0xf0));
    line = _mm256_add_epi8(line, carry);
    carry = _mm256_add_epi8(carry, _mm256_add_epi8(totals, swapped));
    if (size - i < 32) {
      line = _mm256_blendv_epi8(line, before, load32(kPlateau.bytes + 64 - (size - i)));
    }
    store32(bytes + i, line);
  }
}

void separate(const Byte* frame, const Byte* previous, const StripShape& shape, Byte* planes) {
  separate_woven<Lanes>(frame, previous, shape, planes);
}

void combine(const Byte* planes, const StripShape& shape, Byte* frame, bool bypass_cache) {
  if (shape.channel_step == 1 && shape.channels != 1) {
    return bypass_cache && is_aligned(frame, 16)
               ? combine_woven<Lanes, true>(planes, shape, frame)
               : combine_woven<Lanes, false>(planes, shape, frame);
  }
  for (size_t c = 0; c < shape.channels; ++c) {
    const size_t green = shape.colour ? green_of(c, shape.channels) : c;
    Byte* to = frame + c * shape.channel_step;
    (bypass_cache && is_aligned(to, 16)
         ? combine_plane<true>
         : combine_plane<false>)(planes + c * shape.plane_step,
                                 green == c ? nullptr : planes + green * shape.plane_step,
                                 shape.pixels, to);
  }
}

}  // namespace fastframes::avx2

constinit const fastframes::PlaneKernels fastframes::kAvx2Planes{
    avx2::pack_with_pext, avx2::cost,    avx2::unpack<false>, avx2::unpack<true>,
    avx2::integrate,      differentiate, avx2::separate,      avx2::combine,
    narrow_plainly,       avx2::colour,  avx2::emit_colour};
