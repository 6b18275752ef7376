// Compiled for 64-bit Arm. A vector holds the two groups that share six bits of an entry.
#include "kernels/neon_lanes.hpp"

namespace fastframes::neon {
namespace {

// A residual lies in one byte or two. Each is looked up and shifted to put the residual at the top
// of a byte, and a last shift lowers it again with its sign.
struct Unpacking {
  alignas(64) Byte firsts[16];
  Byte seconds[16];
  std::int8_t lifts[16];  // of the first byte, and 8 more of the second
  std::int8_t lowers[16];
};

// The bits of a residual, and the shifts that join two bytes, two 16-bit cells and two 32-bit ones.
struct Packing {
  alignas(64) Byte masks[16];
  std::int16_t byte_shifts[8];
  std::int32_t cell_shifts[4];
  std::int64_t half_shifts[2];
};

constexpr auto kTables = [] {
  struct {
    Unpacking unpacking[64];
    Packing packing[64];
  } tables{};
  for (size_t pair = 0; pair < 64; ++pair) {
    auto& [firsts, seconds, lifts, lowers] = tables.unpacking[pair];
    auto& [masks, byte_shifts, cell_shifts, half_shifts] = tables.packing[pair];
    for (int i = 0, bit = 0; i < 16; ++i) {
      const auto width = static_cast<int>(width_of(i < 8 ? pair % 8 : pair / 8));
      firsts[i] = static_cast<Byte>(width == 0 ? 0xff : bit / 8);
      seconds[i] = static_cast<Byte>(bit % 8 + width > 8 ? bit / 8 + 1 : 0xff);
      lifts[i] = static_cast<std::int8_t>(8 - width - bit % 8);
      lowers[i] = static_cast<std::int8_t>(width - 8);
      bit += width;
      masks[i] = static_cast<Byte>((1 << width) - 1);
      byte_shifts[i / 2] = static_cast<std::int16_t>(width);
      cell_shifts[i / 4] = 2 * width;
      half_shifts[i / 8] = 4 * width;
    }
  }
  return tables;
}();

uint64x2_t unpack_pair(size_t pair, const Byte*& from) {
  const Unpacking& table = kTables.unpacking[pair];
  const uint8x16_t packed = vld1q_u8(from);
  const int8x16_t lifts = vld1q_s8(table.lifts);
  from += kPairSizes.of[pair];
  const uint8x16_t lifted =
      vshlq_u8(vqtbl1q_u8(packed, vld1q_u8(table.firsts)), lifts) |
      vshlq_u8(vqtbl1q_u8(packed, vld1q_u8(table.seconds)), lifts + vdupq_n_s8(8));
  return vreinterpretq_u64_s8(vshlq_s8(vreinterpretq_s8_u8(lifted), vld1q_s8(table.lowers)));
}

template <bool Add>
const Byte* unpack(const Byte* packed, size_t entries, bool, Byte* plane) {
  const auto put = [](Byte* to, uint64x2_t groups) {
    const uint8x16_t bytes = vreinterpretq_u8_u64(groups);
    vst1q_u8(to, Add ? vld1q_u8(to) + bytes : bytes);
  };
  const Byte* from = packed + 2 * entries;
  for (size_t i = 0; i < entries; ++i, plane += kBlockBytes) {
    const size_t entry = load<std::uint16_t>(packed + 2 * i);
    const uint64x2_t even = unpack_pair(entry & 63, from);
    const uint64x2_t odd = unpack_pair(entry >> 6 & 63, from);
    plane += (entry >> 12) * kBlockBytes;
    put(plane, vzip1q_u64(even, odd));
    put(plane + 16, vzip2q_u64(even, odd));
  }
  return from;
}

// The width codes of the four blocks whose halves `half(i)` gives, 16 bits for each.
template <class Half>
uint64_t codes_of(Half half) {
  // A residual's sign goes to its lowest bit, so that its width is that of its highest set bit.
  const auto folded = [&](size_t i) {
    const uint8x16_t bytes = half(i);
    return (bytes + bytes) ^ vcltzq_s8(vreinterpretq_s8_u8(bytes));
  };
  const auto block = [&](size_t i) { return vpmaxq_u8(folded(2 * i), folded(2 * i + 1)); };
  const uint8x16_t largest =
      vpmaxq_u8(vpmaxq_u8(block(0), block(1)), vpmaxq_u8(block(2), block(3)));
  const uint16x8_t codes =
      vreinterpretq_u16_u8(vminq_u8(vdupq_n_u8(8) - vclzq_u8(largest), vdupq_n_u8(7)));
  const uint32x4_t pairs = vreinterpretq_u32_u16(vsliq_n_u16(codes, vshrq_n_u16(codes, 8), 6));
  return vget_lane_u64(vreinterpret_u64_u16(vmovn_u32(pairs) | vshrn_n_u32(pairs, 13)), 0);
}

uint64_t find_codes(const Byte* residuals) {
  return codes_of([=](size_t i) { return vld1q_u8(residuals + 16 * i); });
}

size_t cost(const Byte* a, const Byte* b) {
  return blocks_cost(
      codes_of([=](size_t i) { return vld1q_u8(a + 16 * i) - vld1q_u8(b + 16 * i); }));
}

Byte* pack_pair(size_t pair, uint64x2_t groups, Byte* to) {
  const Packing& table = kTables.packing[pair];
  const uint16x8_t bytes =
      vreinterpretq_u16_u8(vreinterpretq_u8_u64(groups) & vld1q_u8(table.masks));
  const uint32x4_t twos =
      vreinterpretq_u32_u16((bytes & 0xff) | vshlq_u16(bytes >> 8, vld1q_s16(table.byte_shifts)));
  const uint64x2_t fours =
      vreinterpretq_u64_u32((twos & 0xffff) | vshlq_u32(twos >> 16, vld1q_s32(table.cell_shifts)));
  const uint8x16_t both = vreinterpretq_u8_u64(
      (fours & 0xffffffff) | vshlq_u64(fours >> 32, vld1q_s64(table.half_shifts)));
  vst1_u8(to, vget_low_u8(both));
  vst1_u8(to + kPairSizes.of[pair % 8], vget_high_u8(both));
  return to + kPairSizes.of[pair];
}

Byte* pack_block(size_t entry, const Byte* residuals, Byte* to) {
  const uint64x2_t low = vreinterpretq_u64_u8(vld1q_u8(residuals));
  const uint64x2_t high = vreinterpretq_u64_u8(vld1q_u8(residuals + 16));
  to = pack_pair(entry & 63, vzip1q_u64(low, high), to);
  return pack_pair(entry >> 6 & 63, vzip2q_u64(low, high), to);
}

// Has the lanes below `count`.
uint8x16_t first_lanes(size_t count) {
  constexpr Byte kPlaces[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return vcltq_u8(vld1q_u8(kPlaces), vdupq_n_u8(static_cast<Byte>(count < 16 ? count : 16)));
}

void sum_across(Byte* bytes, size_t size) {
  const uint8x16_t zero = vdupq_n_u8(0);
  uint8x16_t carry = zero;
  for (size_t i = 0; i < size; i += 16) {
    const uint8x16_t before = vld1q_u8(bytes + i);
    uint8x16_t line = before + vextq_u8(zero, before, 15);
    line += vextq_u8(zero, line, 14);
    line += vextq_u8(zero, line, 12);
    line += vextq_u8(zero, line, 8);
    vst1q_u8(bytes + i, vbslq_u8(first_lanes(size - i), line + carry, before));
    carry += vdupq_laneq_u8(line, 15);
  }
}

// By columns of 32 bytes, whose sums stay in registers. The last column may overlap the one before.
template <bool Add>
void sum_down(const Byte* residuals, size_t size, size_t stride, Byte* plane) {
  const size_t width = stride < size ? stride : size < 32 ? 32 : size;
  for (size_t column = 0; column < width; column += 32) {
    const size_t start = column + 32 <= width ? column : width - 32, served = column - start;
    const uint8x16_t stale[] = {first_lanes(served), first_lanes(served > 16 ? served - 16 : 0)};
    uint8x16_t sums[] = {vdupq_n_u8(0), vdupq_n_u8(0)};
    for (size_t at = start; at < size; at += stride) {
#pragma GCC unroll 2
      for (size_t i = 0; i < 2; ++i) {
        Byte* to = plane + at + 16 * i;
        sums[i] += vld1q_u8(residuals + at + 16 * i);
        vst1q_u8(to, Add ? vld1q_u8(to) + vbicq_u8(sums[i], stale[i]) : sums[i]);
      }
    }
  }
}

void integrate(Byte* residuals, size_t size, size_t stride, Byte* plane, bool add) {
  sum_across(residuals, stride < size ? stride : size);
  (add ? sum_down<true> : sum_down<false>)(residuals, size, stride, plane);
}

// Compilers make the plain loops of up to four channels into NEON's interleaving stores.
void combine(const Byte* planes, const StripShape& shape, Byte* frame, bool) {
  switch (shape.channel_step == 1 ? shape.channels : 1) {
    case 1: return combine_from(0, planes, shape, frame);
    case 2: return combine_from<2>(0, planes, shape, frame);
    case 3: return combine_from<3>(0, planes, shape, frame);
    case 4: return combine_from<4>(0, planes, shape, frame);
    default: return combine_woven<NeonLanes, false>(planes, shape, frame);
  }
}

// The even and the odd pixels are worked on apart, so that each lines up with its U and V.
void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step) {
  const auto [upper, lower, chroma, width] = rows;
  // The product is doubled, so four times the value makes a term.
  const auto term = [](uint8x8_t bytes, int zero, std::int16_t factor) {
    const int16x8_t value =
        vreinterpretq_s16_u16(vsubl_u8(bytes, vdup_n_u8(static_cast<Byte>(zero))));
    return vqdmulhq_n_s16(vshlq_n_s16(value, 2), factor);
  };
  const Colours by = colours;
  for (size_t next = 0; next < width; next += 16) {
    const size_t x = next + 16 <= width ? next : width - 16;
    const uint8x8_t u = vld1_u8(chroma + x / 2), v = vld1_u8(chroma + (width + x) / 2);
    const int16x8_t own[] = {term(v, 128, by.red_v),
                             vaddq_s16(term(u, 128, by.green_u), term(v, 128, by.green_v)),
                             term(u, 128, by.blue_u)};
    for (size_t row = 0; row < 2; ++row) {
      const uint8x8x2_t y = vld2_u8((row == 0 ? upper : lower) + x);
      const int16x8_t even = term(y.val[0], by.black, by.luma),
                      odd = term(y.val[1], by.black, by.luma);
      for (size_t c = 0; c < 3; ++c) {
        const uint8x8x2_t bytes{
            {vqmovun_s16(vaddq_s16(even, own[c])), vqmovun_s16(vaddq_s16(odd, own[c]))}};
        vst2_u8(red + c * step + row * width + x, bytes);
      }
    }
  }
}

}  // namespace
}  // namespace fastframes::neon

constinit const fastframes::PlaneKernels fastframes::kNeonPlanes{
    pack_with<neon::find_codes, neon::pack_block>,
    neon::cost,
    neon::unpack<false>,
    neon::unpack<true>,
    neon::integrate,
    differentiate,
    separate_woven<NeonLanes>,
    neon::combine,
    narrow_plainly,
    neon::colour,
    nullptr};
