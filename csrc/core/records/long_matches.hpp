// Standard LZ4 blocks that hold only long matches, for screens made of tiles. Decoding costs about
// one mispredicted branch for each match, whatever its length, so these decode several times faster
// than the blocks of LZ4's own encoder, which takes every match of four bytes. Thread safe.
#pragma once

#include <span>

#include "support/bytes.hpp"

namespace fastframes {

// Writes the block to `block`, which has room for `limit` bytes, and returns its length, or 0 if it
// needs more. Matches are sought at every `pixel_size` bytes.
size_t compress_long_matches(std::span<const Byte> frame, size_t pixel_size, Byte* block,
                             size_t limit) noexcept;

// Whether a block starts as those of `compress_long_matches` do, which LZ4's own seldom does. The
// block is padded, and may be damaged.
bool has_long_matches(std::span<const Byte> block) noexcept;

}  // namespace fastframes
