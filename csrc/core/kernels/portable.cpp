#include <algorithm>
#include <array>

#include "kernels/lz4_blocks.hpp"
#include "kernels/scalar.hpp"

// Every 64-bit x86 has these, so they need no check.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace fastframes {
namespace {

void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& delta) {
  diff_from(0, a, b, size, delta);
}

// Spreading a word's bytes to the places that its mask names takes three masked shifts, by 4, 2
// and 1 bytes. Each step lists the places that receive a byte in it.
struct Spread {
  uint64_t steps[3];
  uint64_t keep;
};

constexpr auto kSpreads = [] {
  std::array<Spread, 256> table{};
  for (unsigned mask = 0; mask < 256; ++mask) {
    unsigned source = 0;
    for (unsigned target = 0; target < 8; ++target) {
      if (!(mask >> target & 1)) continue;
      unsigned place = source++;
      for (unsigned step = 0; step < 3; ++step) {
        if (target - place < 4u >> step) continue;
        place += 4u >> step;
        table[mask].steps[step] |= uint64_t{0xff} << 8 * place;
      }
      table[mask].keep |= uint64_t{0xff} << 8 * target;
    }
  }
  return table;
}();

size_t marked_bytes(const Spread& spread) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  return (spread.keep & kOnes) * kOnes >> 56;
}

template <class Gaps>
void patch_words(Byte* frame, size_t words, Gaps gaps, const Byte* masks, const Byte* bytes) {
  for (size_t i = 0; i < words; ++i) {
    const Spread& spread = kSpreads[masks[i]];
    auto word = load<uint64_t>(bytes);
    for (unsigned step = 0; step < 3; ++step) {
      word ^= (word ^ word << (32 >> step)) & spread.steps[step];
    }
    bytes += marked_bytes(spread);
    frame += 8 * size_t{gaps[i]};
    store(frame, load<uint64_t>(frame) ^ (word & spread.keep));
  }
}

void patch(Byte* frame, const Delta& delta) {
  const auto [words, gaps, masks, bytes] = delta;
  gaps ? patch_words(frame, words, gaps, masks, bytes)
       : patch_words(frame, words, NoGaps{}, masks, bytes);
}

DeltaExtent measure(const Delta& delta) {
  DeltaExtent extent{};
  for (size_t i = 0; i < delta.words; ++i) {
    extent.last_word += delta.gaps[i];
    extent.bytes += marked_bytes(kSpreads[delta.masks[i]]);
  }
  return extent;
}

#ifdef __SSE2__
void fill_across(Byte* frame, size_t size) {
  __m128i carry = _mm_setzero_si128();
  for (size_t i = 0; i < size; i += 16) {
    auto bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(frame + i));
    bytes = _mm_xor_si128(bytes, _mm_slli_si128(bytes, 1));
    bytes = _mm_xor_si128(bytes, _mm_slli_si128(bytes, 2));
    bytes = _mm_xor_si128(bytes, _mm_slli_si128(bytes, 4));
    bytes = _mm_xor_si128(bytes, _mm_slli_si128(bytes, 8));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(frame + i), _mm_xor_si128(bytes, carry));
    const __m128i last_in_upper_half = _mm_shufflehi_epi16(_mm_unpackhi_epi8(bytes, bytes), 0xff);
    carry = _mm_xor_si128(carry, _mm_shuffle_epi32(last_in_upper_half, 0xff));
  }
}

void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  if (!bypass_cache || (reinterpret_cast<std::uintptr_t>(to) | size) % 16 != 0) {
    std::memcpy(to, from, size);
    return;
  }
  for (size_t i = 0; i < size; i += 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
  }
}

void fence() { _mm_sfence(); }
#else
void fill_across(Byte* frame, size_t size) {
  uint64_t carry = 0;
  for (size_t i = 0; i < size; i += 8) {
    auto word = load<uint64_t>(frame + i);
    for (int shift = 8; shift < 64; shift *= 2) word ^= word << shift;
    store(frame + i, word ^ carry);
    carry ^= (word >> 56) * 0x0101010101010101;
  }
}

void emit(Byte* to, const Byte* from, size_t size, bool) { std::memcpy(to, from, size); }

void fence() {}
#endif

void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame) {
  for (size_t column = 0; column < row_size; column += 16) {
    uint64_t sums[2] = {};
    for (size_t i = std::min(column, row_size - 16); i < size; i += row_size) {
      sums[0] ^= load<uint64_t>(residue + i);
      sums[1] ^= load<uint64_t>(residue + i + 8);
      std::memcpy(frame + i, sums, 16);
    }
  }
}

void split(const Byte* stack, StackShape shape, Byte* frames) {
  split_from(0, stack, shape, frames);
}

void join(const Byte* const* frames, StackShape shape, Byte* stack) {
  join_from(0, frames, shape, stack);
}

// Row n holds the remainder of a byte followed by n zero bytes.
constexpr auto kCrcTable = [] {
  std::array<std::array<uint32_t, 256>, 8> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
      row[byte] = crc;
    }
  }
  return table;
}();

uint32_t crc32c(uint32_t crc, const Byte* data, size_t size) {
  crc = ~crc;
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(data) ^ crc;
    crc = 0;
    for (unsigned i = 0; i < 8; ++i) crc ^= kCrcTable[7 - i][word >> 8 * i & 0xff];
  }
  for (; size != 0; ++data, --size) crc = crc >> 8 ^ kCrcTable[0][(crc ^ *data) & 0xff];
  return ~crc;
}

uint64_t keyed_sum(const Byte* data, size_t size, const Byte* key) {
  return keyed_sum_from(0, data, size, key);
}

}  // namespace

constexpr Kernels kPortableKernels{"portable",
                                   same_bytes,
                                   diff,
                                   patch,
                                   patch_runs_by<32>,
                                   measure,
                                   fill_across,
                                   fill_down,
                                   expand_lz4_by<std::array<uint64_t, 4>>,
                                   emit,
                                   fence,
                                   split,
                                   join,
                                   cannot_emit_joined,
                                   crc32c,
                                   keyed_sum,
                                   &kPortablePlanes,
                                   &kPortablePixels};

}  // namespace fastframes
