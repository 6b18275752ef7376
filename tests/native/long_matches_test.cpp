// LZ4's own decoder is the oracle. Buffers have exactly the documented size, so that
// AddressSanitizer sees any overrun.
#include "records/long_matches.hpp"

#include <doctest/doctest.h>

#include <vector>

#include "records/lz4_key.hpp"
#include "support/random.hpp"

using namespace fastframes;
using Bytes = std::vector<Byte>;

namespace {

// Stretches of noise, and stretches that repeat what came near or far before them.
Bytes patchwork(Random& random, size_t size) {
  Bytes frame;
  while (frame.size() < size) {
    for (size_t n = 1 + random.next() % (random.next() % 16 ? 40 : 600); n != 0; --n) {
      frame.push_back(static_cast<Byte>(random.next()));
    }
    const size_t reach = std::min<size_t>(frame.size(), random.next() % 2 ? 40 : 100000);
    const size_t offset = 1 + random.next() % reach;
    for (size_t n = random.next() % 900; n != 0; --n) frame.push_back(frame[frame.size() - offset]);
  }
  frame.resize(size);
  return frame;
}

Bytes long_block(const Bytes& frame, size_t pixel_size, size_t limit) {
  Bytes block(limit);
  block.resize(compress_long_matches(frame, pixel_size, block.data(), limit));
  return block;
}

// Empty if the set refuses the block.
Bytes expand_with(const Kernels& set, const Bytes& block, size_t size) {
  Bytes padded(block.size() + kPadding, 0xff), frame(size);
  std::copy(block.begin(), block.end(), padded.begin());
  return set.expand_lz4(padded.data(), block.size(), frame.data(), size) ? frame : Bytes{};
}

}  // namespace

TEST_CASE("blocks of long matches are standard LZ4, and every set decodes both kinds") {
  Random random{1};
  for (size_t round = 0; round < 300; ++round) {
    const size_t size = round % 100 == 0 ? 150000 : 1 + random.next() % 5000;
    const Bytes frame = patchwork(random, size);
    const Bytes ours = long_block(frame, 1 + round % 4, 2 * size + 16);
    Bytes theirs(size), decoded(size);
    theirs.resize(lz4_compress(frame.data(), size, theirs.data()));
    lz4_decompress(ours.data(), ours.size(), decoded.data(), size);
    REQUIRE(decoded == frame);
    REQUIRE(long_block(frame, 1 + round % 4, ours.size() - 1).empty());
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      REQUIRE(expand_with(*set, ours, size) == frame);
      if (!theirs.empty()) REQUIRE(expand_with(*set, theirs, size) == frame);
      REQUIRE(expand_with(*set, ours, size + 1).empty());
      REQUIRE(expand_with(*set, ours, size - 1).empty());
    }
  }
}

TEST_CASE("a block of long matches is told from LZ4's own") {
  Bytes frame(4096), theirs(4096);
  for (size_t i = 0; i < frame.size(); ++i) frame[i] = static_cast<Byte>(i % 21);
  const auto is_long = [](Bytes block) {
    const size_t size = block.size();
    block.resize(size + kPadding);
    return has_long_matches({block.data(), size});
  };
  theirs.resize(lz4_compress(frame.data(), frame.size(), theirs.data()));
  REQUIRE(is_long(long_block(frame, 3, 100)));
  REQUIRE(!is_long(theirs));
}

TEST_CASE("every set refuses a damaged block, or decodes it as the others do") {
  Random random{2};
  size_t refused = 0;
  for (size_t round = 0; round < 2000; ++round) {
    const size_t size = 200 + random.next() % 2000;
    Bytes block = long_block(patchwork(random, size), 1, 2 * size);
    for (size_t n = 0; n < 4; ++n) {
      block[random.next() % block.size()] = static_cast<Byte>(round % 2 ? random.next() : 0xff);
    }
    if (round % 5 == 0) block.resize(random.next() % block.size());
    const Bytes expected = expand_with(kPortableKernels, block, size);
    refused += expected.empty();
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      REQUIRE(expand_with(*set, block, size) == expected);
    }
  }
  REQUIRE(refused > 400);
}
