// kernels/lz4_blocks.hpp explains the bytes of a block, and decodes them.
#include "records/long_matches.hpp"

#include <algorithm>
#include <array>

#include "kernels/lz4_blocks.hpp"

namespace fastframes {
namespace {

// Fixed by the format.
constexpr size_t kFarthest = 0xffff, kLastLiterals = 5;

constexpr size_t kShortestMatch = 24;
constexpr size_t kFirstLiterals = 32;

size_t common_length(const Byte* a, const Byte* b, size_t most) {
  const auto differences = [=](size_t at) {
    return load<uint64_t>(a + at) ^ load<uint64_t>(b + at);
  };
  size_t at = 0;
  while (at + 32 <= most && (differences(at) | differences(at + 8) | differences(at + 16) |
                             differences(at + 24)) == 0) {
    at += 32;
  }
  for (; at + 8 <= most; at += 8) {
    if (const uint64_t bits = differences(at)) {
      return at + static_cast<size_t>(std::countr_zero(bits)) / 8;
    }
  }
  while (at < most && a[at] == b[at]) ++at;
  return at;
}

struct Match {
  size_t start = 0, length = 0, offset = 0;
};

// Finds matches from left to right, by a hash of 16 bytes.
class MatchFinder {
 public:
  MatchFinder(std::span<const Byte> frame, size_t pixel_size)
      : frame_(frame.data()), size_(frame.size()), step_(pixel_size) {}

  // The next match that starts at `first` or later. It is empty if there is none.
  Match next(size_t first) {
    size_t at = (first + step_ - 1) / step_ * step_;
    for (; at + kShortestMatch + kLastLiterals <= size_; at += step_) {
      const uint64_t mixed =
          load<uint64_t>(frame_ + at) ^ std::rotl(load<uint64_t>(frame_ + at + 8), 29);
      // A place stays while it matches. The oldest has left the store buffer when it is decoded.
      std::uint16_t& place = places_[mixed * 0x9e3779b97f4a7c15 >> (64 - kHashBits)];
      const size_t offset = (at - place) & kFarthest;
      if (!agrees(at, offset) || offset == 0) {
        place = static_cast<std::uint16_t>(at);
        continue;
      }
      const Match match = longest(first, at, offset);
      if (match.length < kShortestMatch) continue;
      remember(match);
      return match;
    }
    return {};
  }

 private:
  static constexpr int kHashBits = 11;

  bool agrees(size_t at, size_t offset) const {
    const Byte *here = frame_ + at, *there = here - offset;
    return ((load<uint64_t>(here) ^ load<uint64_t>(there)) |
            (load<uint64_t>(here + 8) ^ load<uint64_t>(there + 8))) == 0;
  }

  Match longest(size_t first, size_t at, size_t found) const {
    const auto length_at = [&](size_t offset) {
      return common_length(frame_ + at, frame_ + at - offset, size_ - kLastLiterals - at);
    };
    Match best{at, length_at(found), found};
    for (const size_t offset : good_offsets_) {
      if (offset == 0 || offset == found || !agrees(at, offset)) continue;
      if (const size_t length = length_at(offset); length > best.length)
        best = {at, length, offset};
    }
    const size_t earliest = std::max(first, best.offset);
    while (best.start > earliest &&
           frame_[best.start - 1] == frame_[best.start - 1 - best.offset]) {
      --best.start;
      ++best.length;
    }
    return best;
  }

  // The hash finds the same tile anywhere, but only a whole number of tiles straight up goes on
  // matching from one row into the next. Such offsets show in the length of their matches.
  void remember(const Match& match) {
    if (match.length < 4 * kShortestMatch || match.offset < kPieceBytes) return;
    if (std::find(good_offsets_.begin(), good_offsets_.end(), match.offset) != good_offsets_.end())
      return;
    good_offsets_[remembered_++ % good_offsets_.size()] = match.offset;
  }

  const Byte* frame_;
  size_t size_, step_;
  std::array<std::uint16_t, size_t{1} << kHashBits> places_{};  // modulo 2^16
  std::array<size_t, 4> good_offsets_{};
  size_t remembered_ = 0;
};

// The part of a length that its token has no room for.
Byte* write_length(Byte* to, size_t length) {
  if (length < 15) return to;
  for (length -= 15; length >= 255; length -= 255) *to++ = 255;
  *to++ = static_cast<Byte>(length);
  return to;
}

}  // namespace

size_t compress_long_matches(std::span<const Byte> frame, size_t pixel_size, Byte* block,
                             size_t limit) noexcept {
  MatchFinder finder(frame, pixel_size);
  Byte* to = block;
  for (size_t done = 0;;) {
    const Match match = finder.next(std::max(done, kFirstLiterals));
    const bool is_last = match.length == 0;
    const size_t literals = (is_last ? frame.size() : match.start) - done;
    const size_t length = is_last ? 0 : match.length - kLz4LengthBias;
    const size_t most = literals + (literals + length) / 255 + 5;
    if (static_cast<size_t>(to - block) + most > limit) return 0;
    *to++ = static_cast<Byte>(std::min<size_t>(literals, 15) << 4 | std::min<size_t>(length, 15));
    to = std::copy_n(frame.data() + done, literals, write_length(to, literals));
    if (is_last) return static_cast<size_t>(to - block);
    store(to, static_cast<std::uint16_t>(match.offset));
    to = write_length(to + 2, length);
    done = match.start + match.length;
  }
}

bool has_long_matches(std::span<const Byte> block) noexcept {
  const Byte *from = block.data(), *const end = from + block.size();
  if (block.empty() || *from++ != 0xff) return false;
  const size_t literals = read_lz4_length(15, from, end);
  if (literals < kFirstLiterals || from >= end || literals + 2 >= static_cast<size_t>(end - from))
    return false;
  return kLz4LengthBias + 15 + from[literals + 2] >= kShortestMatch;
}

}  // namespace fastframes
