// Frames as standard LZ4 blocks, for patterns that repeat. LazyFrames uses them too. Thread safe.
#pragma once

#include "records/record.hpp"

namespace fastframes {

// Writes the block to `block`, which has room for `size` bytes, and returns its length. Returns 0
// where LZ4 saves too little to pay for decoding: the caller then keeps the frame raw.
size_t lz4_compress(const Byte* frame, size_t size, Byte* block) noexcept;

// Whether a block of `block_size` bytes can hold `size`, whatever its content.
bool lz4_can_hold(size_t block_size, size_t size) noexcept;

// Throws FormatError unless the block decodes to exactly `size` bytes.
void lz4_decompress(const Byte* block, size_t block_size, Byte* frame, size_t size);

struct Lz4Key {
  static constexpr const char* kName = "lz4 key";
  static constexpr Role kRole = Role::kKey;
  static constexpr Family kFamily = Family::kChanges;

  // Gives a raw key where LZ4 does not pay.
  static KeyDraft encode(const Byte* frame, size_t size, ByteVector& memory);
  // Whether a hasty search finds a block of at most `limit` bytes. Where patterns repeat it finds
  // one not much larger than `encode` would, and elsewhere it gives up several times sooner.
  static bool hastily_fits(const Byte* frame, size_t size, size_t limit, ByteVector& memory);
  // With long matches only: see long_matches.hpp. Gives a raw key if that takes over `limit` bytes.
  static KeyDraft encode_long(const Byte* frame, size_t size, size_t pixel_size, size_t limit,
                              ByteVector& memory);
  // Whether a key of any kind looks like one of those.
  static bool is_long(const RecordHeader& key);
  // The inside of the block is checked by `decode`, which throws FormatError.
  static const Byte* check(const RecordHeader& key, const Byte* end, FrameSize frame);
  static const Byte* decode(const RecordHeader& key, FrameSize frame, const Canvas& canvas);
};

}  // namespace fastframes
