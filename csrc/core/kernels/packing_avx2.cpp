// Packing planes, compiled for AVX2. Like avx2.cpp, it uses no inline function of the standard
// library.
#include "kernels/avx2_lanes.hpp"
#include "kernels/x86.hpp"

namespace fastframes::avx2 {
namespace {

// The width codes of the four blocks that `block(i)` gives, 16 bits for each.
template <class Block>
uint64_t codes_of(Block block) {
  // A residual's sign goes to its lowest bit, so that its width is that of its highest set bit.
  const auto folded = [&](size_t i) {
    const __m256i bytes = block(i);
    return _mm256_castsi256_ps(_mm256_add_epi8(bytes, bytes) ^
                               _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes));
  };
  const auto quarters = [&](size_t i) {
    const __m256 a = folded(i), b = folded(i + 1);
    const __m256i halves = _mm256_castps_si256(
        _mm256_or_ps(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd)));
    return _mm256_srli_epi32(halves | _mm256_slli_epi32(halves, 16), 16);
  };
  const __m256i cells = _mm256_packus_epi32(quarters(0), quarters(2));  // one for each group
  const __m256i any = _mm256_srli_epi16(cells | _mm256_slli_epi16(cells, 8), 8);
  const __m256i by_low =
      in_both_lanes(_mm_setr_epi8(0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4));
  const __m256i by_high =
      in_both_lanes(_mm_setr_epi8(0, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7));
  const __m256i codes = _mm256_max_epu8(_mm256_shuffle_epi8(by_low, any),
                                        _mm256_shuffle_epi8(by_high, _mm256_srli_epi16(any, 4)));
  const __m256i pairs = _mm256_madd_epi16(codes, _mm256_set1_epi32(64 << 16 | 1));
  const __m128i all =
      _mm256_castsi256_si128(pairs) | _mm_slli_epi32(_mm256_extracti128_si256(pairs, 1), 3);
  return static_cast<uint64_t>(_mm_cvtsi128_si64(_mm_packus_epi32(all, all)));
}

uint64_t find_codes(const Byte* residuals) {
  return codes_of([=](size_t i) { return load32(residuals + i * kBlockBytes); });
}

// What packing two groups needs, a 64-bit cell for each: the bits of a residual, and the factors
// that join two neighbouring bytes and two 16-bit cells, and the shift that joins two 32-bit ones.
struct Packing {
  alignas(64) uint64_t masks[2];
  uint64_t byte_factors[2];
  uint64_t cell_factors[2];
  uint64_t shifts[2];
};

constexpr auto kPackings = [] {
  struct {
    Packing of[64];
  } table{};
  for (size_t pair = 0; pair < 64; ++pair) {
    for (size_t i = 0; i < 2; ++i) {
      const size_t width = width_of(pair >> 3 * i & 7);
      if (width == 8) continue;  // It stays as it is.
      Packing& packing = table.of[pair];
      packing.masks[i] = ((uint64_t{1} << width) - 1) * 0x0101010101010101;
      packing.byte_factors[i] = (uint64_t{256} << width | 1) * 0x0001000100010001;
      packing.cell_factors[i] = (uint64_t{65536} << 2 * width | 1) * 0x0000000100000001;
      packing.shifts[i] = 4 * width;
    }
  }
  return table;
}();

Byte* pack_block(size_t entry, const Byte* residuals, Byte* to) {
  const size_t first = entry & 63, second = entry >> 6 & 63;
  const auto look_up = [=](size_t offset) {
    return load_lanes(reinterpret_cast<const Byte*>(kPackings.of + first) + offset,
                      reinterpret_cast<const Byte*>(kPackings.of + second) + offset);
  };
  const __m256i zero = _mm256_setzero_si256(),
                block = _mm256_permute4x64_epi64(load32(residuals), 0xd8);
  const __m256i masks = look_up(offsetof(Packing, masks));
  const __m256i twos =
      _mm256_maddubs_epi16(block & masks, look_up(offsetof(Packing, byte_factors)));
  const __m256i fours = _mm256_madd_epi16(twos, look_up(offsetof(Packing, cell_factors)));
  const __m256i groups =
      _mm256_blend_epi32(fours, zero, 0xaa) |
      _mm256_sllv_epi64(_mm256_srli_epi64(fours, 32), look_up(offsetof(Packing, shifts))) |
      (block & _mm256_cmpeq_epi8(masks, zero));
  const auto put_pair = [&](size_t pair, __m128i both) {
    store8(to, both);
    store8(to + kPairSizes.of[pair % 8], _mm_unpackhi_epi64(both, both));
    to += kPairSizes.of[pair];
  };
  put_pair(first, _mm256_castsi256_si128(groups));
  put_pair(second, _mm256_extracti128_si256(groups, 1));
  return to;
}

// For two groups, by their six bits of an entry.
struct Extraction {
  uint64_t masks[2];
  size_t first_size, size;
};

constexpr auto kExtractions = [] {
  struct {
    alignas(64) Extraction of[64];
  } table{};
  const auto mask = [](size_t code) {
    return ((uint64_t{1} << width_of(code)) - 1) * 0x0101010101010101;
  };
  for (size_t pair = 0; pair < 64; ++pair) {
    table.of[pair] = {{mask(pair % 8), mask(pair / 8)}, width_of(pair % 8), kPairSizes.of[pair]};
  }
  return table;
}();

// BMI2's pext beats vector code wherever it is not microcoded.
Byte* pack_block_with_pext(size_t entry, const Byte* residuals, Byte* to) {
#pragma GCC unroll 2
  for (size_t i = 0; i < 2; ++i) {
    const Extraction& pair = kExtractions.of[entry >> 6 * i & 63];
    const auto packed = [&](size_t group) {
      return _pext_u64(load<uint64_t>(residuals + 8 * kGroupOrder[2 * i + group]),
                       pair.masks[group]);
    };
    store(to, packed(0));
    store(to + pair.first_size, packed(1));
    to += pair.size;
  }
  return to;
}

}  // namespace

PackedSize pack_with_pext(const Byte* residuals, size_t size, Byte* packed) {
  return pack_with<find_codes, pack_block_with_pext>(residuals, size, packed);
}

PackedSize pack_without_pext(const Byte* residuals, size_t size, Byte* packed) {
  return pack_with<find_codes, pack_block>(residuals, size, packed);
}

size_t cost(const Byte* a, const Byte* b) {
  return blocks_cost(codes_of([=](size_t i) {
    return _mm256_sub_epi8(load32(a + i * kBlockBytes), load32(b + i * kBlockBytes));
  }));
}

}  // namespace fastframes::avx2
