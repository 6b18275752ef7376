// Raw bytes, and unaligned little-endian access to them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace fastframes {

static_assert(std::endian::native == std::endian::little, "every stored format is little-endian");

using Byte = std::uint8_t;
using Id = std::int64_t;
using std::size_t;
using std::uint32_t;
using std::uint64_t;

constexpr Id kNoId = -1;

constexpr size_t kMaxObservationBytes = size_t{256} << 20;
constexpr size_t kMaxStack = 1024;

// Vector kernels may touch this many bytes past the end of a buffer documented as "padded".
constexpr size_t kPadding = 64;

// These are static because kernel files include them: were the linker to merge their copies, one
// compiled for AVX-512 could end up serving portable code.
template <class T>
static inline T load(const Byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
static inline void store(Byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// memcpy for sizes known only at run time, without the call for the usual sizes of a scalar.
static inline void copy_value(Byte* to, const Byte* from, size_t size) {
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 8) {
    std::memcpy(to, from, 8);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

static inline bool same_bytes(const Byte* a, const Byte* b, size_t size) {
  return size == 0 || std::memcmp(a, b, size) == 0;
}

static inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
  asm volatile("");  // GCC would drop a call to a function that only prefetches.
#endif
}

static inline void prefetch(const Byte* from, size_t size) {
  for (size_t offset = 0; offset < size; offset += 64) prefetch(from + offset);
  prefetch(from + size - (size != 0));
}

}  // namespace fastframes
