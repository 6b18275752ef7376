// Plain loops: the portable kernels, and the ends and odd shapes of the vector ones. All have
// internal linkage, so that each kernel file gets a copy compiled for its own instruction set.
#pragma once

#include "kernels/kernels.hpp"

namespace fastframes {
namespace {

inline uint64_t keyed_product(uint64_t words, const Byte* key) {
  return uint64_t{static_cast<uint32_t>(words) + load<uint32_t>(key)} *
         (static_cast<uint32_t>(words >> 32) + load<uint32_t>(key + 4));
}

inline uint64_t keyed_sum_from(size_t at, const Byte* data, size_t size, const Byte* key) {
  uint64_t sum = 0;
  for (; at + 8 <= size; at += 8) sum += keyed_product(load<uint64_t>(data + at), key + at);
  if (at == size) return sum;
  uint64_t rest = 0;
  for (size_t i = size; i-- != at;) rest = rest << 8 | data[i];
  return sum + keyed_product(rest, key + at);
}

inline void add_word(DeltaBuilder& delta, size_t word, Byte mask) {
  size_t gap = word - delta.last_word;
  for (; gap > 255; gap -= 255) {
    delta.gaps[delta.words] = 255;
    delta.masks[delta.words++] = 0;
  }
  delta.gaps[delta.words] = static_cast<Byte>(gap);
  delta.masks[delta.words++] = mask;
  delta.last_word = word;
}

inline void diff_word(uint64_t difference, size_t word, DeltaBuilder& delta) {
  if (difference == 0) return;
  unsigned mask = 0;
  for (unsigned i = 0; i < 8; ++i) {
    const auto byte = static_cast<Byte>(difference >> 8 * i);
    delta.bytes[delta.byte_count] = byte;
    delta.byte_count += byte != 0;
    mask |= unsigned{byte != 0} << i;
  }
  add_word(delta, word, static_cast<Byte>(mask));
}

// Continues `result` from byte `offset`, a multiple of 8.
inline void diff_from(size_t offset, const Byte* a, const Byte* b, size_t size,
                      DeltaBuilder& result) {
  DeltaBuilder delta = result;  // A local can't alias the bytes written, so it stays in registers.
  for (; offset + 8 <= size; offset += 8) {
    diff_word(load<uint64_t>(a + offset) ^ load<uint64_t>(b + offset), offset / 8, delta);
  }
  uint64_t last = 0;
  for (size_t i = offset; i < size; ++i) last |= uint64_t(a[i] ^ b[i]) << 8 * (i - offset);
  diff_word(last, offset / 8, delta);
  result = delta;
}

// The gaps of a dense delta.
struct NoGaps {
  size_t operator[](size_t entry) const { return entry != 0; }
};

// A window into this gives a mask that is set from any byte on, or up to any byte.
struct Plateau {
  Byte bytes[3 * 64];
};

constexpr Plateau kPlateau = [] {
  Plateau plateau{};
  for (size_t i = 64; i < 128; ++i) plateau.bytes[i] = 0xff;
  return plateau;
}();

// Compilers make a block one vector. Blocks lie on a grid, so that none straddles a recent store.
template <size_t Block>
void patch_runs_by(Byte* __restrict frame, Runs runs) {
  size_t end = 0;
  for (size_t i = 0; i < runs.count; ++i) {
    const auto run = load<Run>(runs.entries + i * sizeof(Run));
    const size_t begin = end + run.skip;
    end = begin + run.length;
    const Byte* from = kPlateau.bytes + 64 - begin % Block;
    for (size_t at = begin - begin % Block; at < end; at += Block, from = kPlateau.bytes + 64) {
      const Byte* until = kPlateau.bytes + 128 - (end - at < Block ? end - at : Block);
      for (size_t j = 0; j < Block; ++j) {
        frame[at + j] ^= static_cast<Byte>(run.value & from[j] & until[j]);
      }
    }
  }
}

// Rows from `first` on of one frame. A constant `Inner` turns the copy into a single move.
template <size_t Inner>
void copy_rows(const Byte* from, size_t from_stride, Byte* to, size_t to_stride, size_t first,
               StackShape shape) {
  for (size_t row = first; row < shape.outer; ++row) {
    std::memcpy(to + row * to_stride, from + row * from_stride, Inner ? Inner : shape.inner);
  }
}

inline auto row_copier(size_t inner) {
  switch (inner) {
    case 1: return copy_rows<1>;
    case 2: return copy_rows<2>;
    case 3: return copy_rows<3>;
    case 4: return copy_rows<4>;
    case 8: return copy_rows<8>;
    default: return copy_rows<0>;
  }
}

// With both sizes constant, compilers turn these two into vector shuffles.
template <class T, size_t Count>
void split_fixed(const Byte* __restrict stack, size_t first, size_t rows, Byte* __restrict frames) {
  for (size_t row = first; row < rows; ++row) {
    for (size_t i = 0; i < Count; ++i) {
      store(frames + (i * rows + row) * sizeof(T), load<T>(stack + (row * Count + i) * sizeof(T)));
    }
  }
}

template <class T, size_t Count>
void join_fixed(const Byte* const* frames, size_t first, size_t rows, Byte* __restrict stack) {
  const Byte* from[Count];
  for (size_t i = 0; i < Count; ++i) from[i] = frames[i];
  for (size_t row = first; row < rows; ++row) {
    for (size_t i = 0; i < Count; ++i) {
      store(stack + (row * Count + i) * sizeof(T), load<T>(from[i] + row * sizeof(T)));
    }
  }
}

struct FixedShape {
  size_t count;
  size_t inner;
  decltype(&split_fixed<Byte, 2>) split;
  decltype(&join_fixed<Byte, 2>) join;
};

template <class T, size_t Count>
constexpr FixedShape kFixed{Count, sizeof(T), split_fixed<T, Count>, join_fixed<T, Count>};

constexpr FixedShape kFixedShapes[] = {kFixed<Byte, 2>,     kFixed<Byte, 3>,
                                       kFixed<Byte, 4>,     kFixed<uint32_t, 2>,
                                       kFixed<uint32_t, 3>, kFixed<uint32_t, 4>};

inline void split_from(size_t first, const Byte* stack, StackShape shape, Byte* frames) {
  for (const FixedShape& fixed : kFixedShapes) {
    if (fixed.count == shape.count && fixed.inner == shape.inner) {
      return fixed.split(stack, first, shape.outer, frames);
    }
  }
  for (size_t i = 0; i < shape.count; ++i) {
    row_copier(shape.inner)(stack + i * shape.inner, shape.count * shape.inner,
                            frames + i * shape.outer * shape.inner, shape.inner, first, shape);
  }
}

inline void join_from(size_t first, const Byte* const* frames, StackShape shape, Byte* stack) {
  for (const FixedShape& fixed : kFixedShapes) {
    if (fixed.count == shape.count && fixed.inner == shape.inner) {
      return fixed.join(frames, first, shape.outer, stack);
    }
  }
  for (size_t i = 0; i < shape.count; ++i) {
    row_copier(shape.inner)(frames[i], shape.inner, stack + i * shape.inner,
                            shape.count * shape.inner, first, shape);
  }
}

inline bool cannot_emit_joined(const Byte* const*, StackShape, Byte*) { return false; }

}  // namespace
}  // namespace fastframes
