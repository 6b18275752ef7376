// Plain loops for planes: what the portable set is made of, and the ends and odd shapes of the
// vector sets. As in scalar.hpp, each kernel file gets a copy compiled for its own instruction set.
#pragma once

#include "kernels/planes.hpp"

namespace fastframes {
namespace {

// The bytes that two groups take, by their six bits of an entry.
struct PairSizes {
  Byte of[64];
};

constexpr PairSizes kPairSizes = [] {
  PairSizes sizes{};
  for (size_t pair = 0; pair < 64; ++pair) {
    sizes.of[pair] = static_cast<Byte>(width_of(pair % 8) + width_of(pair / 8));
  }
  return sizes;
}();

// The packed size of a block with these four width codes.
inline size_t block_cost(size_t codes) {
  return (codes != 0 ? 2u : 0u) + kPairSizes.of[codes % 64] + kPairSizes.of[codes / 64];
}

// The packed size of four blocks, whose codes have 16 bits each.
inline size_t blocks_cost(uint64_t codes) {
  return block_cost(codes & 0xfff) + block_cost(codes >> 16 & 0xfff) +
         block_cost(codes >> 32 & 0xfff) + block_cost(codes >> 48);
}

inline size_t lowest_bit(uint64_t bits) {
#ifdef __GNUC__
  return static_cast<size_t>(__builtin_ctzll(bits));
#else
  return static_cast<size_t>(std::countr_zero(bits));
#endif
}

// Writes the entries for a plane, and returns their number. A block of zeros gets one only where
// more would be skipped than an entry can say.
template <class FindCodes>
size_t write_entries(const Byte* residuals, size_t size, Byte* entries, FindCodes find_codes) {
  size_t count = 0, next = 0;  // `next` is the block after that of the last entry.
  for (size_t first = 0; first * kBlockBytes < size; first += 64) {
    Byte codes[2 * 64];
    uint64_t used = 0;  // a bit for each of these 64 blocks
    size_t blocks = 0;
    for (; blocks < 64 && (first + blocks) * kBlockBytes < size; blocks += 4) {
      const uint64_t four = find_codes(residuals + (first + blocks) * kBlockBytes);
      store(codes + 2 * blocks, four);
      const uint64_t nonzero = (four + 0x7fff7fff7fff7fff) & 0x8000800080008000;
      used |= nonzero * 0x200040008001 >> 60 << blocks;  // The product lines the four bits up.
    }
    if (next == first && (used & (used + 1)) == 0) {  // None is skipped.
      const size_t run = used == ~uint64_t{0} ? 64 : lowest_bit(~used);
      std::memcpy(entries + 2 * count, codes, 2 * run);
      count += run;
      next += run;
      continue;
    }
    for (; used != 0; used &= used - 1) {
      const size_t place = lowest_bit(used);
      size_t skipped = first + place - next;
      for (; skipped > kMaxSkipped; skipped -= kMaxSkipped + 1) {
        store<std::uint16_t>(entries + 2 * count++, kMaxSkipped << 12);
      }
      const size_t entry = load<std::uint16_t>(codes + 2 * place) | skipped << 12;
      store(entries + 2 * count++, static_cast<std::uint16_t>(entry));
      next = first + place + 1;
    }
  }
  return count;
}

// `pack` from two parts: `FindCodes(residuals)` gives the codes of four blocks, 16 bits for each,
// and `PackBlock(entry, residuals, to)` writes the groups of one and returns their end.
template <auto FindCodes, auto PackBlock>
[[gnu::flatten]] PackedSize pack_with(const Byte* residuals, size_t size, Byte* packed) {
  const size_t count =
      write_entries(residuals, size, packed, [](const Byte* four) { return FindCodes(four); });
  Byte* to = packed + 2 * count;
  for (size_t i = 0; i < count; ++i, residuals += kBlockBytes) {
    const size_t entry = load<std::uint16_t>(packed + 2 * i);
    residuals += (entry >> 12) * kBlockBytes;
    to = PackBlock(entry, residuals, to);
  }
  return {count, static_cast<size_t>(to - packed)};
}

inline void differentiate(const Byte* __restrict plane, size_t size, size_t stride,
                          Byte* __restrict residuals) {
  residuals[0] = plane[0];
  for (size_t i = 1, end = stride < size ? stride : size; i < end; ++i) {
    residuals[i] = static_cast<Byte>(plane[i] - plane[i - 1]);
  }
  for (size_t i = stride; i < size; ++i) {
    residuals[i] = static_cast<Byte>(plane[i] - plane[i - stride]);
  }
}

// The pixels from `first` on. A `Step` that is not 0 is the channels' number, side by side: with it
// constant, compilers make vector shuffles of these loops.
template <size_t Step = 0>
void separate_from(size_t first, const Byte* __restrict frame, const Byte* __restrict previous,
                   const StripShape& shape, Byte* __restrict planes) {
  const auto [pixels, channels, channel_step, plane_step, colour] = shape;
  const size_t step = Step ? Step : channel_step == 1 ? channels : 1;
  for (size_t c = 0; c < channels; ++c) {
    Byte* plane = planes + c * plane_step;
    const size_t start = c * channel_step;
    for (size_t i = first; i < pixels; ++i) plane[i] = frame[start + i * step];
    for (size_t i = first; previous && i < pixels; ++i) plane[i] -= previous[start + i * step];
  }
  for (size_t c = 0; colour && c < channels; ++c) {
    if (green_of(c, channels) == c) continue;
    Byte* __restrict plane = planes + c * plane_step;
    const Byte* __restrict green = planes + green_of(c, channels) * plane_step;
    for (size_t i = first; i < pixels; ++i) plane[i] -= green[i];
  }
}

template <size_t Step = 0>
void combine_from(size_t first, const Byte* __restrict planes, const StripShape& shape,
                  Byte* __restrict frame) {
  const auto [pixels, channels, channel_step, plane_step, colour] = shape;
  const auto value = [=, step = plane_step, has_colour = colour](size_t c, size_t count, size_t i) {
    const Byte added = has_colour && green_of(c, count) != c ? 0xff : 0;
    return static_cast<Byte>(planes[c * step + i] +
                             (planes[green_of(c, count) * step + i] & added));
  };
  if constexpr (Step != 0) {
    for (size_t i = first; i < pixels; ++i) {
      for (size_t c = 0; c < Step; ++c) frame[i * Step + c] = value(c, Step, i);
    }
  } else {
    const size_t step = channel_step == 1 ? channels : 1;
    for (size_t c = 0; c < channels; ++c) {
      Byte* to = frame + c * channel_step;
      if (step == 1) {  // The same loop, but one that compilers vectorise.
        for (size_t i = first; i < pixels; ++i) to[i] = value(c, channels, i);
      } else {
        for (size_t i = first; i < pixels; ++i) to[i * step] = value(c, channels, i);
      }
    }
  }
}

inline uint32_t bits_of(float value) { return load<uint32_t>(reinterpret_cast<Byte*>(&value)); }

inline float scaled(uint32_t byte, Scale scale) {
  return static_cast<float>(static_cast<int>(byte * scale.times)) * scale.factor;
}

// Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, whatever the input is.
constexpr float kRounder = 12582912.0f;

inline bool narrow_plainly(const Byte* __restrict floats, size_t count, Scale scale,
                           Byte* __restrict bytes) {
  const float inverse = 1 / scaled(1, scale);
  for (size_t begin = 0; begin < count; begin += 256) {
    uint32_t wrong = 0;
    for (size_t i = begin, end = count - begin < 256 ? count : begin + 256; i < end; ++i) {
      const uint32_t byte = bits_of(load<float>(floats + 4 * i) * inverse + kRounder) & 0xff;
      wrong |= bits_of(scaled(byte, scale)) ^ load<uint32_t>(floats + 4 * i);
      bytes[i] = static_cast<Byte>(byte);
    }
    if (wrong != 0) return false;
  }
  return true;
}

}  // namespace
}  // namespace fastframes
