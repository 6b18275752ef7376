// Compiled for AVX-512 with BW, VBMI and VBMI2. Like avx2.cpp, it uses no inline function of the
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
};

constexpr Orders kOrders = [] {
  Orders orders{};
  for (Byte i = 0; i < 64; ++i) {
    orders.by_frame[i] = static_cast<Byte>(i % 16 * 4 + i / 16);
    orders.by_pixel[orders.by_frame[i]] = i;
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

bool is_four_grey_frames(StackShape shape) { return shape.count == 4 && shape.inner == 1; }

}  // namespace

void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& result) {
  DeltaBuilder delta = result;
  for (size_t offset = 0; offset < size; offset += 512) {
    alignas(64) Byte masks[64] = {};
    for (size_t at = offset; at < size && at < offset + 512; at += 64) {
      const uint64_t inside = low_bits(size - at);
      const __m512i line = _mm512_xor_si512(_mm512_maskz_loadu_epi8(inside, a + at),
                                            _mm512_maskz_loadu_epi8(inside, b + at));
      const uint64_t mask = _mm512_test_epi8_mask(line, line);
      store(masks + (at - offset) / 8, mask);
      // Compressing straight to memory is microcoded on AMD.
      _mm512_storeu_si512(delta.bytes + delta.byte_count, _mm512_maskz_compress_epi8(mask, line));
      delta.byte_count += static_cast<size_t>(__builtin_popcountll(mask));
    }
    const __m512i all = _mm512_loadu_si512(masks);
    for (uint64_t changed = _mm512_test_epi8_mask(all, all); changed; changed &= changed - 1) {
      const auto i = static_cast<size_t>(__builtin_ctzll(changed));
      add_word(delta, offset / 8 + i, masks[i]);
    }
  }
  result = delta;
}

// One expansion serves eight words, whose masks are adjacent. The last round is filled up with
// empty entries, which is cheaper than a second loop whose length is hard to predict.
void patch(Byte* frame, const Delta& delta) {
  auto [words, gaps, masks, bytes] = delta;
  for (size_t done = 0; done < words; done += 8) {
    const auto inside = static_cast<unsigned>(words - done < 8 ? 8 * (words - done) : 64);
    const uint64_t mask = _bzhi_u64(load<uint64_t>(masks + done), inside);
    uint64_t steps = _bzhi_u64(load<uint64_t>(gaps + done), inside);
    alignas(64) uint64_t spread[8];
    _mm512_store_si512(spread, _mm512_maskz_expand_epi8(mask, _mm512_loadu_si512(bytes)));
    asm("" : "+m"(spread));  // Loads are cheaper than the extractions that would replace them.
    bytes += __builtin_popcountll(mask);
    for (size_t i = 0; i < 8; ++i, steps >>= 8) {
      frame += 8 * (steps & 0xff);
      store(frame, load<uint64_t>(frame) ^ spread[i]);
    }
  }
}

void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  if (bypass_cache) return avx2::emit(to, from, size, true);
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
  if (!is_four_grey_frames(shape)) return avx2::join(frames, shape, stack);
  const __m512i order = _mm512_loadu_si512(kOrders.by_pixel);
  size_t pixel = 0;
  for (; pixel + 64 <= shape.outer; pixel += 64) {
    __m512i rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = _mm512_loadu_si512(frames[i] + pixel);
    transpose(rows);
    for (size_t i = 0; i < 4; ++i) {
      _mm512_storeu_si512(stack + 4 * pixel + 64 * i, _mm512_permutexvar_epi8(order, rows[i]));
    }
  }
  join_from(pixel, frames, shape, stack);
}

}  // namespace fastframes::avx512
