// Compiled for the AVX-512 of Ice Lake and Zen 4. Like avx2.cpp, it uses no inline function of the
// standard library.
#include <immintrin.h>

#include "kernels/scalar.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx512 {
namespace {

uint64_t low_bits(size_t count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

// Byte orders between 16 pixels of four frames side by side and 16 bytes of each frame in turn.
struct Orders {
  Byte by_frame[64];
  Byte by_pixel[64];
  Byte as_is[64];
};

constexpr Orders kOrders = [] {
  Orders orders{};
  for (Byte i = 0; i < 64; ++i) {
    orders.by_frame[i] = static_cast<Byte>(i % 16 * 4 + i / 16);
    orders.by_pixel[orders.by_frame[i]] = orders.as_is[i] = i;
  }
  return orders;
}();

// Transposes a 4x4 matrix of 128-bit cells.
void transpose(__m512i (&rows)[4]) {
  const __m512i low01 = _mm512_shuffle_i32x4(rows[0], rows[1], 0x44);
  const __m512i high01 = _mm512_shuffle_i32x4(rows[0], rows[1], 0xee);
  const __m512i low23 = _mm512_shuffle_i32x4(rows[2], rows[3], 0x44);
  const __m512i high23 = _mm512_shuffle_i32x4(rows[2], rows[3], 0xee);
  rows[0] = _mm512_shuffle_i32x4(low01, low23, 0x88);
  rows[1] = _mm512_shuffle_i32x4(low01, low23, 0xdd);
  rows[2] = _mm512_shuffle_i32x4(high01, high23, 0x88);
  rows[3] = _mm512_shuffle_i32x4(high01, high23, 0xdd);
}

// Byte j of each word becomes the XOR of the word's bytes that byte j of `choices` names, where its
// top bit stands for the first. Each step multiplies by the word as a matrix of bits: the first
// transposes it, and the second adds up and transposes back.
__m512i xor_bytes(__m512i words, uint64_t choices) {
  const __m512i planes =
      _mm512_gf2p8affine_epi64_epi8(_mm512_set1_epi64(0x0102040810204080), words, 0);
  return _mm512_gf2p8affine_epi64_epi8(_mm512_set1_epi64(static_cast<long long>(choices)), planes,
                                       0);
}

// Around the cache. `to` and `size` are multiples of 16.
void stream(Byte* to, const Byte* from, size_t size) {
  const auto stream16 = [=](size_t i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
  };
  size_t i = 0;
  for (; reinterpret_cast<std::uintptr_t>(to + i) % 64 != 0; i += 16) stream16(i);
  for (; i + 64 <= size; i += 64) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + i), _mm512_loadu_si512(from + i));
  }
  for (; i < size; i += 16) stream16(i);
}

// Up to 64 words from `offset` on, with no branch for each.
[[gnu::always_inline]] inline void diff_words(const Byte* a, const Byte* b, size_t offset,
                                              size_t size, DeltaBuilder& delta) {
  alignas(64) Byte masks[64] = {};
#pragma GCC unroll 8
  for (size_t at = 0; at < size; at += 64) {
    const uint64_t inside = low_bits(size - at);
    const __m512i line = _mm512_maskz_loadu_epi8(inside, a + offset + at) ^
                         _mm512_maskz_loadu_epi8(inside, b + offset + at);
    const uint64_t mask = _mm512_test_epi8_mask(line, line);
    store(masks + at / 8, mask);
    // Compressing straight to memory is microcoded on AMD.
    _mm512_storeu_si512(delta.bytes + delta.byte_count, _mm512_maskz_compress_epi8(mask, line));
    delta.byte_count += static_cast<size_t>(__builtin_popcountll(mask));
  }
  const __m512i all = _mm512_loadu_si512(masks), places = _mm512_loadu_si512(kOrders.as_is);
  const uint64_t changed = _mm512_test_epi8_mask(all, all), later = changed & (changed - 1);
  if (changed == 0) return;
  const auto first = static_cast<size_t>(__builtin_ctzll(changed));
  add_word(delta, offset / 8 + first, masks[first]);  // Only this gap can need a bridge.
  _mm512_storeu_si512(delta.masks + delta.words, _mm512_maskz_compress_epi8(later, all));
  _mm512_storeu_si512(delta.gaps + delta.words,
                      _mm512_sub_epi8(_mm512_maskz_compress_epi8(later, places),
                                      _mm512_maskz_compress_epi8(changed, places)));
  delta.words += static_cast<size_t>(__builtin_popcountll(later));
  delta.last_word = offset / 8 + 63 - static_cast<size_t>(__builtin_clzll(changed));
}

// x to the `power`, modulo the CRC's polynomial, with its bits reflected.
consteval long long crc_power(size_t power) {
  uint32_t value = 0x80000000;
  for (; power != 0; --power) value = value >> 1 ^ (value & 1 ? 0x82f63b78 : 0);
  return value;
}

bool is_four_grey_frames(StackShape shape) { return shape.count == 4 && shape.inner == 1; }

template <bool BypassCache>
void join_grey(const Byte* const* frames, StackShape shape, Byte* stack) {
  const __m512i order = _mm512_loadu_si512(kOrders.by_pixel);
  size_t pixel = 0;
  for (; pixel + 64 <= shape.outer; pixel += 64) {
    __m512i rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = _mm512_loadu_si512(frames[i] + pixel);
    transpose(rows);
    for (size_t i = 0; i < 4; ++i) {
      auto* to = reinterpret_cast<__m512i*>(stack + 4 * pixel + 64 * i);
      const __m512i line = _mm512_permutexvar_epi8(order, rows[i]);
      if (!BypassCache) __builtin_prefetch(to + 16, 1);
      BypassCache ? _mm512_stream_si512(to, line) : _mm512_storeu_si512(to, line);
    }
  }
  join_from(pixel, frames, shape, stack);
}

}  // namespace

void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& result) {
  DeltaBuilder delta = result;
  size_t offset = 0;
  for (; offset + 512 <= size; offset += 512) diff_words(a, b, offset, 512, delta);
  diff_words(a, b, offset, size - offset, delta);
  result = delta;
}

// Frames are mostly equal when they are compared, so the loop has no way out.
bool same(const Byte* a, const Byte* b, size_t size) {
  if (size < 256) return same_bytes(a, b, size);
  const auto differ = [=](size_t i) {
    return _mm512_loadu_si512(a + i) ^ _mm512_loadu_si512(b + i);
  };
  __m512i any = differ(0) | differ(size - 64);
  if (_mm512_test_epi64_mask(any, any)) return false;
#pragma GCC unroll 4
  for (size_t i = -reinterpret_cast<std::uintptr_t>(b) % 64; i + 64 <= size; i += 64)
    any |= differ(i);
  return _mm512_test_epi64_mask(any, any) == 0;
}

// One expansion serves eight words, whose masks are adjacent. The last round is filled up with
// empty entries, which is cheaper than a second loop whose length is hard to predict.
void patch(Byte* frame, const Delta& delta) {
  auto [words, gaps, masks, bytes] = delta;
  for (size_t done = 0; done < words; done += 8) {
    const auto inside = static_cast<unsigned>(words - done < 8 ? 8 * (words - done) : 64);
    const uint64_t mask = _bzhi_u64(load<uint64_t>(masks + done), inside);
    const __m512i line = _mm512_maskz_expand_epi8(mask, _mm512_loadu_si512(bytes));
    bytes += __builtin_popcountll(mask);
    if (!gaps) {
      __builtin_prefetch(bytes + 2048);
      _mm512_storeu_si512(frame + 8 * done, _mm512_loadu_si512(frame + 8 * done) ^ line);
      continue;
    }
    uint64_t steps = _bzhi_u64(load<uint64_t>(gaps + done), inside);
    alignas(64) uint64_t spread[8];
    // In halves: Ice Lake cannot forward the upper half of a 64-byte store to a narrow load.
    _mm256_store_si256(reinterpret_cast<__m256i*>(spread), _mm512_castsi512_si256(line));
    _mm256_store_si256(reinterpret_cast<__m256i*>(spread + 4), _mm512_extracti64x4_epi64(line, 1));
    asm("" : "+m"(spread));  // Loads are cheaper than the extractions that would replace them.
    for (size_t i = 0; i < 8; ++i, steps >>= 8) {
      frame += 8 * (steps & 0xff);
      store(frame, load<uint64_t>(frame) ^ spread[i]);
    }
  }
}

void patch_runs(Byte* frame, Runs runs) {
  size_t end = 0;
  for (size_t i = 0; i < runs.count; ++i) {
    const auto run = load<Run>(runs.entries + i * sizeof(Run));
    const size_t begin = end + run.skip;
    end = begin + run.length;
    const __m512i value = _mm512_set1_epi8(static_cast<char>(run.value));
    uint64_t from = ~uint64_t{0} << begin % 64;
    for (size_t at = begin - begin % 64; at < end; at += 64, from = ~uint64_t{0}) {
      const size_t left = end - at < 64 ? end - at : 64;
      const __m512i change =
          _mm512_maskz_mov_epi8(_bzhi_u64(from, static_cast<unsigned>(left)), value);
      _mm512_storeu_si512(frame + at, _mm512_loadu_si512(frame + at) ^ change);
    }
  }
}

DeltaExtent measure(const Delta& delta) {
  const __m512i zero = _mm512_setzero_si512();
  __m512i gaps = zero, bytes = zero;
  for (size_t i = 0; i < delta.words; i += 64) {
    const uint64_t inside = low_bits(delta.words - i);
    gaps += _mm512_sad_epu8(_mm512_maskz_loadu_epi8(inside, delta.gaps + i), zero);
    bytes += _mm512_popcnt_epi64(_mm512_maskz_loadu_epi8(inside, delta.masks + i));
  }
  return {static_cast<size_t>(_mm512_reduce_add_epi64(gaps)),
          static_cast<size_t>(_mm512_reduce_add_epi64(bytes))};
}

// First within each word. Then each word gets the totals of the words before it in the line.
void fill_across(Byte* frame, size_t size) {
  constexpr uint64_t kEarlierWords = 0x7f3f1f0f07030100, kBytesSoFar = 0xfffefcf8f0e0c080;
  const __m512i totals = _mm512_set1_epi64(0x3f372f271f170f07), last = _mm512_set1_epi8(63);
  __m512i carry = _mm512_setzero_si512();
  for (size_t i = 0; i < size; i += 64) {
    const __m512i within = xor_bytes(_mm512_loadu_si512(frame + i), kBytesSoFar);
    const __m512i earlier = _mm512_maskz_permutexvar_epi8(kEarlierWords, totals, within);
    const __m512i line = within ^ xor_bytes(earlier, ~uint64_t{0});
    _mm512_storeu_si512(frame + i, line ^ carry);
    carry ^= _mm512_permutexvar_epi8(last, line);  // So the next line waits for one XOR only.
  }
}

void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame) {
  if (row_size < 64) return avx2::fill_down(residue, size, row_size, frame);
  size_t column = 0;
  for (; column + 32 < row_size; column += 64) {
    __m512i sum = _mm512_setzero_si512();
#pragma GCC unroll 4
    for (size_t i = column + 64 <= row_size ? column : row_size - 64; i < size; i += row_size) {
      _mm512_storeu_si512(frame + i, sum ^= _mm512_loadu_si512(residue + i));
    }
  }
  if (column >= row_size) return;
  __m256i sum = _mm256_setzero_si256();
#pragma GCC unroll 4
  for (size_t i = row_size - 32; i < size; i += row_size) {
    sum ^= _mm256_loadu_si256(reinterpret_cast<const __m256i*>(residue + i));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(frame + i), sum);
  }
}

void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  if (bypass_cache && (reinterpret_cast<std::uintptr_t>(to) | size) % 16 == 0) {
    return stream(to, from, size);
  }
  _mm512_storeu_si512(to, _mm512_loadu_si512(from));
  for (size_t i = -reinterpret_cast<std::uintptr_t>(to) % 64; i + 64 <= size; i += 64) {
    __builtin_prefetch(to + i + 2048, 1);
    _mm512_store_si512(to + i, _mm512_loadu_si512(from + i));
  }
  _mm512_storeu_si512(to + size - 64, _mm512_loadu_si512(from + size - 64));
}

void split(const Byte* stack, StackShape shape, Byte* frames) {
  if (!is_four_grey_frames(shape)) return avx2::split(stack, shape, frames);
  const __m512i order = _mm512_loadu_si512(kOrders.by_frame);
  size_t pixel = 0;
  for (; pixel + 64 <= shape.outer; pixel += 64) {
    __m512i rows[4];
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = _mm512_permutexvar_epi8(order, _mm512_loadu_si512(stack + 4 * pixel + 64 * i));
    }
    transpose(rows);
    for (size_t i = 0; i < 4; ++i) _mm512_storeu_si512(frames + i * shape.outer + pixel, rows[i]);
  }
  split_from(pixel, stack, shape, frames);
}

void join(const Byte* const* frames, StackShape shape, Byte* stack) {
  (is_four_grey_frames(shape) ? join_grey<false> : avx2::join)(frames, shape, stack);
}

bool emit_joined(const Byte* const* frames, StackShape shape, Byte* stack) {
  const bool can = is_four_grey_frames(shape) && reinterpret_cast<std::uintptr_t>(stack) % 64 == 0;
  if (can) join_grey<true>(frames, shape, stack);
  return can;
}

// Multiplying a block by a power of x moves it onto the next without changing the checksum. So the
// data folds into its last block, and only that goes through the CRC instruction.
uint32_t crc32c(uint32_t crc, const Byte* data, size_t size) {
  constexpr size_t kBlock = 256;
  if (size < 4 * kBlock) return avx2::crc32c(crc, data, size);
  const __m512i factors = _mm512_broadcast_i32x4(
      _mm_set_epi64x(crc_power(8 * kBlock - 33), crc_power(8 * kBlock + 31)));
  __m512i block[4];
  for (size_t i = 0; i < 4; ++i) block[i] = _mm512_loadu_si512(data + 64 * i);
  block[0] ^= _mm512_maskz_set1_epi32(1, static_cast<int>(~crc));
  size_t done = kBlock;
  for (; done + kBlock <= size; done += kBlock) {
    for (size_t i = 0; i < 4; ++i) {
      block[i] = _mm512_clmulepi64_epi128(block[i], factors, 0x00) ^
                 _mm512_clmulepi64_epi128(block[i], factors, 0x11) ^
                 _mm512_loadu_si512(data + done + 64 * i);
    }
  }
  Byte last[kBlock];
  for (size_t i = 0; i < 4; ++i) _mm512_storeu_si512(last + 64 * i, block[i]);
  return avx2::crc32c(avx2::crc32c(~uint32_t{0}, last, kBlock), data + done, size - done);
}

}  // namespace fastframes::avx512
