// The loops that touch every byte, one set per instruction set. All sets give the same bytes.
#pragma once

#include "kernels/pixels.hpp"
#include "kernels/planes.hpp"

namespace fastframes {

// How two frames differ. A frame is read as 8-byte words. Each word that differs has a gap (its
// index less that of the word before, or of word 0), a mask of its bytes that differ, and for each
// of those bytes the XOR of both values. A gap over 255 is bridged by entries with an empty mask.
// Being an XOR, a delta leads from either frame to the other. A dense one has an entry for
// every word from the first on, and so needs no gaps.
struct Delta {
  size_t words;
  const Byte* gaps;  // null if dense
  const Byte* masks;
  const Byte* bytes;  // padded
};

// What the gaps and masks of a delta that is not dense add up to.
struct DeltaExtent {
  size_t last_word;
  size_t bytes;
};

// Where `diff` writes: padded room for an entry per word, and for every byte.
struct DeltaBuilder {
  Byte* gaps;
  Byte* masks;
  Byte* bytes;
  size_t words = 0;
  size_t byte_count = 0;
  size_t last_word = 0;
};

// `length` bytes that all differ by `value`, from `skip` bytes after the end of the run before.
struct Run {
  std::uint16_t skip;
  Byte length;
  Byte value;
};

struct Runs {
  size_t count;
  const Byte* entries;  // unaligned
};

// A stack as an array of shape (outer, count, inner) in bytes. Frame i is [:, i, :].
struct StackShape {
  size_t outer;
  size_t count;
  size_t inner;
};

constexpr size_t kMinRowSize = 32;

struct Kernels {
  const char* name;
  bool (*same)(const Byte* a, const Byte* b, size_t size);
  void (*diff)(const Byte* a, const Byte* b, size_t size, DeltaBuilder& delta);
  void (*patch)(Byte* padded_frame, const Delta& delta);
  void (*patch_runs)(Byte* padded_frame, Runs runs);
  DeltaExtent (*measure)(const Delta& delta);
  // Running XORs: along the bytes, in place, and down the columns of rows of kMinRowSize or more.
  void (*fill_across)(Byte* padded_frame, size_t size);
  void (*fill_down)(const Byte* residue, size_t size, size_t row_size, Byte* frame);
  // Decodes any LZ4 block, but is slow where matches are short. Returns false unless the block
  // holds exactly `size` bytes. It may be damaged, and nothing is written past the frame.
  bool (*expand_lz4)(const Byte* padded_block, size_t block_size, Byte* frame, size_t size);
  // A memcpy of 64 bytes or more to memory that is not in cache. After bypassing the cache, call
  // `fence` before another thread reads.
  void (*emit)(Byte* to, const Byte* from, size_t size, bool bypass_cache);
  void (*fence)();
  // From a stack to its frames, one after the other.
  void (*split)(const Byte* stack, StackShape shape, Byte* frames);
  void (*join)(const Byte* const* frames, StackShape shape, Byte* stack);
  // A `join` around the cache. Returns false, having done nothing, if it has no way to.
  bool (*emit_joined)(const Byte* const* frames, StackShape shape, Byte* stack);
  uint32_t (*crc32c)(uint32_t crc, const Byte* data, size_t size);
  // UMAC's NH: the sum of (a + k) * (b + l) over each two 32-bit words a and b, filled up with
  // zeros, and the key's k and l. The key has `size` bytes, rounded up to eight.
  uint64_t (*keyed_sum)(const Byte* data, size_t size, const Byte* key);
  const PlaneKernels* planes;
  const PixelKernels* pixels;
};

extern const Kernels kPortableKernels;

// The set in use: the widest that the CPU runs, unless select_kernels chose another.
const Kernels& kernels();

// The sets that this CPU runs, widest first, and nullptr past the last.
const Kernels* available_kernels(size_t index);

// Throws std::invalid_argument for a set that is unknown or that this CPU can't run.
void select_kernels(const char* name);

}  // namespace fastframes
