// Compiled for 64-bit Arm with the CRC instructions.
#include <arm_acle.h>

#include "kernels/lz4_blocks.hpp"
#include "kernels/neon_lanes.hpp"
#include "kernels/scalar.hpp"
#include "kernels/shuffles.hpp"

namespace fastframes {
namespace {

uint8x16_t repeated(uint64_t word) { return vreinterpretq_u8_u64(vdupq_n_u64(word)); }
uint64_t as_word(uint8x8_t bytes) { return vget_lane_u64(vreinterpret_u64_u8(bytes), 0); }

// The masks of 16 words. Each byte that differs becomes its bit, and three pairwise sums join them.
uint8x16_t masks_of(const Byte* a, const Byte* b) {
  const auto bits = [=](size_t at) {
    return vbicq_u8(repeated(0x8040201008040201), vceqq_u8(vld1q_u8(a + at), vld1q_u8(b + at)));
  };
  const auto pairs = [=](size_t at) { return vpaddq_u8(bits(at), bits(at + 16)); };
  return vpaddq_u8(vpaddq_u8(pairs(0), pairs(32)), vpaddq_u8(pairs(64), pairs(96)));
}

// Bit 4 * i says whether byte i is not zero.
uint64_t nonzero(uint8x16_t bytes) {
  return as_word(vshrn_n_u16(vreinterpretq_u16_u8(vtstq_u8(bytes, bytes)), 4)) & 0x1111111111111111;
}

void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& result) {
  DeltaBuilder delta = result;
  const size_t whole = size / 128 * 128;
  for (size_t offset = 0; offset < whole; offset += 128) {
    const uint8x16_t all = masks_of(a + offset, b + offset);
    Byte masks[16], counts[16];
    vst1q_u8(masks, all);
    vst1q_u8(counts, vcntq_u8(all));
    for (uint64_t changed = nonzero(all); changed != 0; changed &= changed - 1) {
      const auto i = static_cast<size_t>(__builtin_ctzll(changed)) / 4;
      const size_t at = offset + 8 * i;
      const uint8x8_t word = veor_u8(vld1_u8(a + at), vld1_u8(b + at));
      vst1_u8(delta.bytes + delta.byte_count, vtbl1_u8(word, vld1_u8(kShuffles.pack[masks[i]])));
      delta.byte_count += counts[i];
      add_word(delta, at / 8, masks[i]);
    }
  }
  result = delta;
  diff_from(whole, a, b, size, result);
}

// Arm counts bits only in vector registers, so eight masks are counted at once.
template <class Gaps>
void patch_words(Byte* frame, size_t words, Gaps gaps, const Byte* masks, const Byte* bytes) {
  for (size_t i = 0; i < words;) {
    uint64_t counts = as_word(vcnt_u8(vld1_u8(masks + i)));
    for (const size_t end = words - i < 8 ? words : i + 8; i < end; ++i, counts >>= 8) {
      frame += 8 * size_t{gaps[i]};
      const uint8x8_t word = vtbl1_u8(vld1_u8(bytes), vld1_u8(kShuffles.spread[masks[i]]));
      vst1_u8(frame, veor_u8(vld1_u8(frame), word));
      bytes += counts & 0xff;
    }
  }
}

void patch(Byte* frame, const Delta& delta) {
  const auto [words, gaps, masks, bytes] = delta;
  gaps ? patch_words(frame, words, gaps, masks, bytes)
       : patch_words(frame, words, NoGaps{}, masks, bytes);
}

// Loads may run past the masks, into the bytes and their padding.
DeltaExtent measure(const Delta& delta) {
  const uint8x16_t places = vcombine_u8(vcreate_u8(0x0706050403020100),  //
                                        vcreate_u8(0x0f0e0d0c0b0a0908));
  DeltaExtent extent{};
  for (size_t i = 0; i < delta.words; i += 16) {
    const size_t left = delta.words - i < 16 ? delta.words - i : 16;
    const uint8x16_t inside = vcltq_u8(places, vdupq_n_u8(static_cast<Byte>(left)));
    extent.last_word += vaddlvq_u8(vandq_u8(vld1q_u8(delta.gaps + i), inside));
    extent.bytes += vaddvq_u8(vcntq_u8(vandq_u8(vld1q_u8(delta.masks + i), inside)));
  }
  return extent;
}

void fill_across(Byte* frame, size_t size) {
  const uint8x16_t zero = vdupq_n_u8(0);
  uint8x16_t carry = zero;
  for (size_t i = 0; i < size; i += 16) {
    uint8x16_t line = vld1q_u8(frame + i);
    line = veorq_u8(line, vextq_u8(zero, line, 15));
    line = veorq_u8(line, vextq_u8(zero, line, 14));
    line = veorq_u8(line, vextq_u8(zero, line, 12));
    line = veorq_u8(line, vextq_u8(zero, line, 8));
    vst1q_u8(frame + i, veorq_u8(line, carry));
    carry = veorq_u8(carry, vdupq_laneq_u8(line, 15));
  }
}

void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame) {
  for (size_t column = 0; column < row_size; column += 32) {
    uint8x16_t left = vdupq_n_u8(0), right = left;
    for (size_t i = column + 32 <= row_size ? column : row_size - 32; i < size; i += row_size) {
      left = veorq_u8(left, vld1q_u8(residue + i));
      right = veorq_u8(right, vld1q_u8(residue + i + 16));
      vst1q_u8(frame + i, left);
      vst1q_u8(frame + i + 16, right);
    }
  }
}

// Arm cores notice a run of whole-line stores and bypass the cache by themselves.
void emit(Byte* to, const Byte* from, size_t size, bool) { std::memcpy(to, from, size); }

void fence() {}

// Deals 64 bytes out to four vectors in turn. `collect` is the inverse.
uint8x16x4_t deal(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d) {
  const uint8x16x2_t low = vuzpq_u8(a, b), high = vuzpq_u8(c, d);
  const uint8x16x2_t even = vuzpq_u8(low.val[0], high.val[0]);
  const uint8x16x2_t odd = vuzpq_u8(low.val[1], high.val[1]);
  return {{even.val[0], odd.val[0], even.val[1], odd.val[1]}};
}

uint8x16x4_t collect(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d) {
  const uint8x16x2_t even = vzipq_u8(a, c), odd = vzipq_u8(b, d);
  const uint8x16x2_t low = vzipq_u8(even.val[0], odd.val[0]);
  const uint8x16x2_t high = vzipq_u8(even.val[1], odd.val[1]);
  return {{low.val[0], low.val[1], high.val[0], high.val[1]}};
}

// Four RGB frames, in either direction, 16 pixels a round: each colour is reordered like a grey
// stack. Returns the pixels done.
template <auto Reorder, class From, class To>
size_t transpose_rgb(size_t pixels, From from, To to) {
  size_t pixel = 0;
  for (; pixel + 16 <= pixels; pixel += 16) {
    uint8x16x3_t in[4], out[4];
    for (size_t i = 0; i < 4; ++i) in[i] = vld3q_u8(from(pixel, i));
    for (size_t c = 0; c < 3; ++c) {
      const uint8x16x4_t colour = Reorder(in[0].val[c], in[1].val[c], in[2].val[c], in[3].val[c]);
      for (size_t i = 0; i < 4; ++i) out[i].val[c] = colour.val[i];
    }
    for (size_t i = 0; i < 4; ++i) vst3q_u8(to(pixel, i), out[i]);
  }
  return pixel;
}

void split(const Byte* stack, StackShape shape, Byte* frames) {
  size_t done = split_woven<NeonLanes>(stack, shape, frames);
  if (shape.count == 4 && shape.inner == 1) {
    for (; done + 16 <= shape.outer; done += 16) {
      const uint8x16x4_t pixels = vld4q_u8(stack + 4 * done);
      for (size_t i = 0; i < 4; ++i) vst1q_u8(frames + i * shape.outer + done, pixels.val[i]);
    }
  } else if (shape.count == 4 && shape.inner == 3) {
    done = transpose_rgb<deal>(
        shape.outer, [=](size_t pixel, size_t i) { return stack + 12 * pixel + 48 * i; },
        [=](size_t pixel, size_t i) { return frames + 3 * (i * shape.outer + pixel); });
  }
  split_from(done, stack, shape, frames);
}

void join(const Byte* const* frames, StackShape shape, Byte* stack) {
  size_t done = join_woven<NeonLanes, false>(frames, shape, stack);
  if (shape.count == 4 && shape.inner == 1) {
    for (; done + 16 <= shape.outer; done += 16) {
      uint8x16x4_t pixels;
      for (size_t i = 0; i < 4; ++i) pixels.val[i] = vld1q_u8(frames[i] + done);
      vst4q_u8(stack + 4 * done, pixels);
    }
  } else if (shape.count == 4 && shape.inner == 3) {
    done = transpose_rgb<collect>(
        shape.outer, [=](size_t pixel, size_t i) { return frames[i] + 3 * pixel; },
        [=](size_t pixel, size_t i) { return stack + 12 * pixel + 48 * i; });
  }
  join_from(done, frames, shape, stack);
}

uint32_t crc32c(uint32_t crc, const Byte* data, size_t size) {
  crc = ~crc;
  for (; size >= 8; data += 8, size -= 8) crc = __crc32cd(crc, load<uint64_t>(data));
  for (; size != 0; ++data, --size) crc = __crc32cb(crc, *data);
  return ~crc;
}

uint64_t keyed_sum(const Byte* data, size_t size, const Byte* key) {
  const auto keyed = [&](size_t at) {
    return vaddq_u32(vreinterpretq_u32_u8(vld1q_u8(data + at)),
                     vreinterpretq_u32_u8(vld1q_u8(key + at)));
  };
  uint64x2_t low = vdupq_n_u64(0), high = low;
  size_t at = 0;
  for (; at + 32 <= size; at += 32) {
    const uint32x4x2_t words = vuzpq_u32(keyed(at), keyed(at + 16));
    low = vmlal_u32(low, vget_low_u32(words.val[0]), vget_low_u32(words.val[1]));
    high = vmlal_high_u32(high, words.val[0], words.val[1]);
  }
  return vaddvq_u64(vaddq_u64(low, high)) + keyed_sum_from(at, data, size, key);
}

}  // namespace

extern const Kernels kNeonKernels{"neon",
                                  same_bytes,
                                  diff,
                                  patch,
                                  patch_runs_by<16>,
                                  measure,
                                  fill_across,
                                  fill_down,
                                  expand_lz4_by<uint8x16x2_t>,
                                  emit,
                                  fence,
                                  split,
                                  join,
                                  cannot_emit_joined,
                                  crc32c,
                                  keyed_sum,
                                  &kNeonPlanes,
                                  &kNeonPixels};

}  // namespace fastframes
