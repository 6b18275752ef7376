// Frames as standard LZ4 blocks. Thread safe.
#pragma once

#include "support/bytes.hpp"

namespace fastframes {

// Writes the block to `block`, which has room for `size` bytes, and returns its length. Returns 0
// where LZ4 saves too little to pay for decoding: the caller then keeps the frame raw.
size_t lz4_compress(const Byte* frame, size_t size, Byte* block) noexcept;

// Whether a block of `block_size` bytes can hold `size`, whatever its content.
bool lz4_can_hold(size_t block_size, size_t size) noexcept;

// Throws FormatError unless the block decodes to exactly `size` bytes.
void lz4_decompress(const Byte* block, size_t block_size, Byte* frame, size_t size);

}  // namespace fastframes
