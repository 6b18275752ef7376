// Decoding LZ4 blocks whose matches are long, written once for all sets. `Piece` is a set's type
// for 32 bytes. Like scalar.hpp, all of this has internal linkage.
//
// A block is a list of *sequences*: a token, literals, a u16 offset back to a match, and the rest
// of the match's length. The token has four bits for each length, and 15 means that bytes follow to
// be added, up to one that is not 255. The last sequence ends after its literals.
#pragma once

#include "support/bytes.hpp"

namespace fastframes {
namespace {

constexpr size_t kLz4LengthBias = 4;  // A match's length is stored less this.
constexpr size_t kPieceBytes = 32, kOverrun = 3 * kPieceBytes;

// The length that starts with a token's four bits. Whether one byte follows is as good as random,
// so that takes no branch. `from` stops at most one byte past `end`.
inline size_t read_lz4_length(size_t nibble, const Byte*& from, const Byte* end) {
  const size_t goes_on = (nibble + 1) >> 4;
  size_t length = nibble + (*from & (0 - goes_on));
  from += goes_on;
  if (length == 15 + 255) [[unlikely]] {
    for (size_t part = 255; part == 255 && from <= end; length += part) part = *from++;
  }
  return length;
}

// `from` is a piece or more away. It reads and writes up to two pieces too many.
template <class Piece>
void copy_pieces(Byte* to, const Byte* end, const Byte* from) {
  do {
    store(to, load<Piece>(from));
    store(to + kPieceBytes, load<Piece>(from + kPieceBytes));
    to += 2 * kPieceBytes;
    from += 2 * kPieceBytes;
  } while (to < end);
}

// Writes up to kOverrun bytes past `end`.
template <class Piece>
inline void copy_match(Byte* to, const Byte* end, size_t offset) {
  const Byte* const from = to - offset;
  if (offset >= kPieceBytes) [[likely]] {
    // The rest is aligned, since a store that straddles two cache lines takes twice as long.
    store(to, load<Piece>(from));
    const size_t step = kPieceBytes - reinterpret_cast<std::uintptr_t>(to) % kPieceBytes;
    return copy_pieces<Piece>(to + step, end, from + step);
  }
  // A short period repeats from a register, since loads of recent stores would wait for them.
  for (; offset < kPieceBytes / 2 && to < end; to += offset, offset *= 2) {
    store(to, load<Piece>(from));
  }
  for (const auto pattern = load<Piece>(from); to < end; to += offset) store(to, pattern);
}

// A `copy_match` that writes nothing past `end`.
template <class Piece>
void copy_last_match(Byte* to, const Byte* end, size_t offset) {
  const Byte* from = to - offset;
  if (const auto length = static_cast<size_t>(end - to); length > kOverrun) {
    copy_match<Piece>(to, end - kOverrun, offset);
    to += length - kOverrun;
    from += (length - kOverrun) % offset;
  }
  while (to != end) {
    const auto size = static_cast<size_t>(to - from < end - to ? to - from : end - to);
    std::memcpy(to, from, size);
    to += size;
  }
}

template <class Piece>
bool expand_lz4_by(const Byte* from, size_t block_size, Byte* frame, size_t size) {
  static_assert(sizeof(Piece) == kPieceBytes && 2 * kPieceBytes <= kPadding);
  const Byte *const end = from + block_size, *const full = frame + size;
  for (Byte* to = frame; from < end;) {
    const size_t token = *from++, literals = read_lz4_length(token >> 4, from, end);
    const auto count = static_cast<std::ptrdiff_t>(literals);
    if (count + 2 <= end - from && count + std::ptrdiff_t{kOverrun} <= full - to) [[likely]] {
      store(to, load<Piece>(from));
      if (literals > kPieceBytes) {
        copy_pieces<Piece>(to + kPieceBytes, to + literals, from + kPieceBytes);
      }
    } else {
      if (count > end - from || count > full - to) return false;
      std::memcpy(to, from, literals);
      if (count + 2 > end - from) return count == end - from && count == full - to;
    }
    to += literals;
    const size_t offset = load<std::uint16_t>(from + literals);
    from += literals + 2;

    const size_t length = kLz4LengthBias + read_lz4_length(token & 15, from, end);
    const auto room = static_cast<size_t>(full - to);
    if (offset - 1 >= static_cast<size_t>(to - frame)) return false;
    if (length + kOverrun <= room) [[likely]] {
      copy_match<Piece>(to, to + length, offset);
    } else {
      if (length > room) return false;
      copy_last_match<Piece>(to, to + length, offset);
    }
    to += length;
  }
  return false;
}

}  // namespace
}  // namespace fastframes
