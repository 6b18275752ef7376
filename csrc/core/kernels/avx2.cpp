// Compiled for AVX2, BMI2 and POPCNT. It uses no inline function of the standard library, whose
// copy from here the linker might give to other files.
#include "kernels/avx2_lanes.hpp"
#include "kernels/lz4_blocks.hpp"
#include "kernels/scalar.hpp"
#include "kernels/shuffles.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx2 {
namespace {

uint32_t unequal(__m256i a, __m256i b) {
  return ~static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b)));
}

// Four grey frames: 32 pixels a round. Returns the pixels done.
size_t split_grey(const Byte* stack, size_t pixels, Byte* frames) {
  size_t pixel = 0;
  for (; pixel + 32 <= pixels; pixel += 32, stack += 128) {
    __m256i rows[4];
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = transposed(load_lanes(stack + 16 * i, stack + 64 + 16 * i));
    }
    transpose(rows);
    for (size_t i = 0; i < 4; ++i) store32(frames + i * pixels + pixel, rows[i]);
  }
  return pixel;
}

// Four RGB frames, in either direction: 8 pixels a round, each widened to a 32-bit cell. A piece is
// four pixels of a frame or four frames of a pixel. Its 12 bytes move as 16, so pieces are stored
// in ascending order, and the last pixels are left to the scalar loop.
template <class From, class To>
size_t transpose_rgb(size_t pixels, From from, To to) {
  const __m256i widen =
      in_both_lanes(_mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1));
  const __m256i narrow =
      in_both_lanes(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
  size_t pixel = 0;
  for (; pixel + 10 <= pixels; pixel += 8) {
    __m256i rows[4];
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = _mm256_shuffle_epi8(load_lanes(from(pixel, i), from(pixel + 4, i)), widen);
    }
    transpose(rows);
    for (__m256i& row : rows) row = _mm256_shuffle_epi8(row, narrow);
    for (size_t i = 0; i < 4; ++i) store16(to(pixel, i), _mm256_castsi256_si128(rows[i]));
    for (size_t i = 0; i < 4; ++i) store16(to(pixel + 4, i), _mm256_extracti128_si256(rows[i], 1));
  }
  return pixel;
}

// CRC-32C registers as polynomials, with x^0 in the top bit.
constexpr uint32_t times_x(uint32_t value) { return value >> 1 ^ (value & 1 ? 0x82f63b78 : 0); }

constexpr size_t kCrcStripe = 2728;  // Three fill a file's piece of 8 KiB.
// For each byte of the register and each of its values, what a stripe of zeros makes of it.
constexpr struct StripeTable {
  uint32_t after[4][256] = {};

  constexpr StripeTable() {
    uint32_t factor = 0x80000000;
    for (size_t i = 0; i < 8 * kCrcStripe; ++i) factor = times_x(factor);
    for (int bit = 31; bit >= 0; --bit, factor = times_x(factor)) {
      for (int value = 0; value < 256; ++value) {
        if (value >> bit % 8 & 1) after[bit / 8][value] ^= factor;
      }
    }
  }
} kStripeTable;

uint32_t skip_stripe(uint64_t crc) {
  uint32_t product = 0;
  for (size_t i = 0; i < 4; ++i) product ^= kStripeTable.after[i][crc >> 8 * i & 0xff];
  return product;
}

}  // namespace

// Masks are made without branches for up to 64 words, then only the changed words are visited.
void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& result) {
  DeltaBuilder delta = result;
  const size_t whole = size / 32 * 32;
  for (size_t offset = 0; offset < whole; offset += 512) {
    alignas(32) Byte masks[64] = {};
    const size_t vectors = whole - offset < 512 ? (whole - offset) / 32 : 16;
    for (size_t i = 0; i < vectors; ++i) {
      store(masks + 4 * i, unequal(load32(a + offset + 32 * i), load32(b + offset + 32 * i)));
    }
    const __m256i zero = _mm256_setzero_si256();
    uint64_t changed = unequal(load32(masks), zero) | uint64_t{unequal(load32(masks + 32), zero)}
                                                          << 32;
    for (; changed != 0; changed &= changed - 1) {
      const size_t i = _tzcnt_u64(changed);
      const size_t at = offset + 8 * i;
      const __m128i word = _mm_xor_si128(load8(a + at), load8(b + at));
      store8(delta.bytes + delta.byte_count,
             _mm_shuffle_epi8(word, load16(kShuffles.pack + masks[i])));
      delta.byte_count += static_cast<size_t>(_mm_popcnt_u32(masks[i]));
      add_word(delta, at / 8, masks[i]);
    }
  }
  result = delta;
  diff_from(whole, a, b, size, result);
}

template <class Gaps>
void patch_words(Byte* frame, size_t words, Gaps gaps, const Byte* masks, const Byte* bytes) {
#pragma GCC unroll 4
  for (size_t i = 0; i < words; ++i) {
    const size_t mask = masks[i];
    frame += 8 * size_t{gaps[i]};
    const __m128i word = _mm_shuffle_epi8(load8(bytes), load16(kShuffles.spread + mask));
    store8(frame, _mm_xor_si128(load8(frame), word));
    bytes += _mm_popcnt_u64(mask);
  }
}

void patch(Byte* frame, const Delta& delta) {
  const auto [words, gaps, masks, bytes] = delta;
  gaps ? patch_words(frame, words, gaps, masks, bytes)
       : patch_words(frame, words, NoGaps{}, masks, bytes);
}

void patch_runs(Byte* frame, Runs runs) { patch_runs_by<32>(frame, runs); }

// Loads may run past the masks, into the bytes and their padding.
DeltaExtent measure(const Delta& delta) {
  const __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908,
                                            0x1716151413121110, 0x1f1e1d1c1b1a1918);
  const __m256i bits = in_both_lanes(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  const __m256i nibble = _mm256_set1_epi8(15), zero = _mm256_setzero_si256();
  __m256i gaps = zero, bytes = zero;
  for (size_t i = 0; i < delta.words; i += 32) {
    const size_t left = delta.words - i < 32 ? delta.words - i : 32;
    const __m256i inside = _mm256_cmpgt_epi8(_mm256_set1_epi8(static_cast<char>(left)), places);
    const __m256i masks = load32(delta.masks + i) & inside;
    const __m256i counts =
        _mm256_add_epi8(_mm256_shuffle_epi8(bits, masks & nibble),
                        _mm256_shuffle_epi8(bits, _mm256_srli_epi16(masks, 4) & nibble));
    gaps += _mm256_sad_epu8(load32(delta.gaps + i) & inside, zero);
    bytes += _mm256_sad_epu8(counts, zero);
  }
  const auto sum = [](__m256i v) { return static_cast<size_t>(v[0] + v[1] + v[2] + v[3]); };
  return {sum(gaps), sum(bytes)};
}

void fill_across(Byte* frame, size_t size) {
  const __m256i last_of_low_word = in_both_lanes(_mm_set_epi64x(0x0707070707070707, -1));
  const __m256i last_of_lane = _mm256_set1_epi8(15);
  __m256i carry = _mm256_setzero_si256();
  for (size_t i = 0; i < size; i += 32) {
    __m256i line = load32(frame + i);
    line ^= _mm256_slli_epi64(line, 8);
    line ^= _mm256_slli_epi64(line, 16);
    line ^= _mm256_slli_epi64(line, 32);
    line ^= _mm256_shuffle_epi8(line, last_of_low_word);
    const __m256i totals = _mm256_shuffle_epi8(line, last_of_lane);
    const __m256i swapped = _mm256_permute2x128_si256(totals, totals, 1);
    store32(frame + i, line ^ carry ^ _mm256_blend_epi32(_mm256_setzero_si256(), swapped, 0xf0));
    carry ^= totals ^ swapped;
  }
}

// By columns, since a load of the row above would straddle recent stores and wait for them.
void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame) {
  for (size_t column = 0; column < row_size; column += 32) {
    __m256i sum = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (size_t i = column + 32 <= row_size ? column : row_size - 32; i < size; i += row_size) {
      store32(frame + i, sum ^= load32(residue + i));
    }
  }
}

bool expand_lz4(const Byte* block, size_t block_size, Byte* frame, size_t size) {
  using Piece = Byte __attribute__((vector_size(32)));
  return expand_lz4_by<Piece>(block, block_size, frame, size);
}

// A cache line that gets both kinds of store is slower than with either.
void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  if (!bypass_cache || (reinterpret_cast<std::uintptr_t>(to) | size) % 16 != 0) {
    std::memcpy(to, from, size);
    return;
  }
  const auto stream16 = [=](size_t i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), load16(from + i));
  };
  size_t i = reinterpret_cast<std::uintptr_t>(to) % 32;
  if (i != 0) stream16(0);
#pragma GCC unroll 2
  for (; i + 32 <= size; i += 32) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i), load32(from + i));
  }
  if (i < size) stream16(i);
}

void fence() { _mm_sfence(); }

void split(const Byte* stack, StackShape shape, Byte* frames) {
  size_t done = split_woven<Lanes>(stack, shape, frames);
  if (shape.count == 4 && shape.inner == 1) done = split_grey(stack, shape.outer, frames);
  if (shape.count == 4 && shape.inner == 3) {
    done = transpose_rgb(
        shape.outer, [=](size_t pixel, size_t i) { return stack + 12 * (pixel + i); },
        [=](size_t pixel, size_t i) { return frames + 3 * (i * shape.outer + pixel); });
  }
  split_from(done, stack, shape, frames);
}

void join(const Byte* const* frames, StackShape shape, Byte* stack) {
  size_t done = join_woven<Lanes, false>(frames, shape, stack);
  if (shape.count == 4 && shape.inner == 3) {
    done = transpose_rgb(
        shape.outer, [=](size_t pixel, size_t i) { return frames[i] + 3 * pixel; },
        [=](size_t pixel, size_t i) { return stack + 12 * (pixel + i); });
  }
  join_from(done, frames, shape, stack);
}

bool emit_joined(const Byte* const* frames, StackShape shape, Byte* stack) {
  if (!is_aligned(stack, 16)) return false;
  if (const size_t done = join_woven<Lanes, true>(frames, shape, stack)) {
    join_from(done, frames, shape, stack);
    return true;
  }
  if (shape.count != 4 || shape.inner != 1 || !is_aligned(stack, 32)) return false;
  const __m256i cells = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
  size_t pixel = 0;
  for (; pixel + 32 <= shape.outer; pixel += 32) {
    __m256i rows[4];
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = _mm256_permutevar8x32_epi32(load32(frames[i] + pixel), cells);
    }
    transpose(rows);
    for (size_t i = 0; i < 4; ++i) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(stack + 4 * pixel + 32 * i),
                          transposed(rows[i]));
    }
  }
  return join_from(pixel, frames, shape, stack), true;
}

uint32_t crc32c(uint32_t crc, const Byte* data, size_t size) {
  uint64_t wide = ~crc;
  // The instruction takes three cycles but can start every cycle, so three stripes run at once.
  for (; size >= 3 * kCrcStripe; data += 3 * kCrcStripe, size -= 3 * kCrcStripe) {
    uint64_t second = 0, third = 0;
    for (size_t i = 0; i < kCrcStripe; i += 8) {
      wide = _mm_crc32_u64(wide, load<uint64_t>(data + i));
      second = _mm_crc32_u64(second, load<uint64_t>(data + kCrcStripe + i));
      third = _mm_crc32_u64(third, load<uint64_t>(data + 2 * kCrcStripe + i));
    }
    wide = skip_stripe(skip_stripe(wide) ^ second) ^ third;
  }
  for (; size >= 8; data += 8, size -= 8) wide = _mm_crc32_u64(wide, load<uint64_t>(data));
  crc = static_cast<uint32_t>(wide);
  for (; size != 0; ++data, --size) crc = _mm_crc32_u8(crc, *data);
  return ~crc;
}

uint64_t keyed_sum(const Byte* data, size_t size, const Byte* key) {
  const auto products = [&](size_t at) {
    const __m256i words = _mm256_add_epi32(load32(data + at), load32(key + at));
    return _mm256_mul_epu32(words, _mm256_srli_epi64(words, 32));
  };
  __m256i sums = _mm256_setzero_si256();
  size_t at = 0;
  for (; at + 64 <= size; at += 64) {
    sums = _mm256_add_epi64(sums, _mm256_add_epi64(products(at), products(at + 32)));
  }
  const __m128i two =
      _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
  return static_cast<uint64_t>(_mm_cvtsi128_si64(two)) +
         static_cast<uint64_t>(_mm_extract_epi64(two, 1)) + keyed_sum_from(at, data, size, key);
}

}  // namespace fastframes::avx2
