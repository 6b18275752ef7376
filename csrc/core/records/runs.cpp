#include "records/runs.hpp"

#include <array>

#include "kernels/scalar.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

// Baseline x86 has no instruction for this.
constexpr auto kBitCounts = [] {
  std::array<Byte, 256> counts{};
  for (unsigned mask = 0; mask < 256; ++mask) counts[mask] = static_cast<Byte>(std::popcount(mask));
  return counts;
}();

void append_run(ByteVector& list, size_t skip, size_t length, Byte value) {
  for (; skip > 0xffff; skip -= 0xffff) store(list.extend(sizeof(Run)), Run{0xffff, 0, 0});
  for (; length != 0; skip = 0) {
    const size_t part = std::min<size_t>(length, 0xff);
    store(list.extend(sizeof(Run)),
          Run{static_cast<std::uint16_t>(skip), static_cast<Byte>(part), value});
    length -= part;
  }
}

}  // namespace

size_t find_runs(const Byte* a, const Byte* b, size_t size, const DeltaBuilder& delta,
                 ByteVector& list) {
  const auto word_at = [=](size_t at) { return load<uint64_t>(a + at) ^ load<uint64_t>(b + at); };
  const Byte *gaps = delta.gaps, *masks = delta.masks;
  const size_t words = delta.words, before = list.size();
  if (!std::memchr(masks, 0xff, words)) return 0;
  for (size_t i = 0, at = 0, end = 0; i < words; ++i) {
    at += 8 * size_t{gaps[i]};
    if (masks[i] != 0xff || at < end) continue;
    const uint64_t word = word_at(at);
    const auto value = static_cast<Byte>(word);
    if (word != value * kEachByte) continue;
    const size_t last_end = end;
    size_t begin = at;
    while (begin > last_end && (a[begin - 1] ^ b[begin - 1]) == value) --begin;
    for (end = at + 8; end + 8 <= size && word_at(end) == word;) end += 8;
    while (end < size && (a[end] ^ b[end]) == value) ++end;
    append_run(list, begin - last_end, end - begin, value);
  }
  return (list.size() - before) / sizeof(Run);
}

void subtract_runs(const DeltaBuilder& delta, Runs runs, DeltaBuilder& result) {
  DeltaBuilder rest = result;
  const DeltaBuilder whole = delta;  // Locals can't alias the bytes written.
  const Byte* bytes = whole.bytes;
  size_t begin = 0, end = 0;  // of the last run taken from the list
  for (size_t i = 0, at = 0; i < whole.words; ++i) {
    at += 8 * size_t{whole.gaps[i]};
    if (begin <= at && at + 8 <= end) {
      bytes += 8;
      continue;
    }
    unsigned covered = 0;
    for (;; --runs.count, runs.entries += sizeof(Run)) {
      if (end > at && begin < at + 8) {
        covered |= (1u << (std::min(end, at + 8) - at)) - (1u << (std::max(begin, at) - at));
      }
      if (end >= at + 8 || runs.count == 0) break;
      const auto run = load<Run>(runs.entries);
      begin = end + run.skip;
      end = begin + run.length;
    }
    // A run covers changed bytes only, and at a word's ends: what is left lies in one piece.
    const unsigned mask = whole.masks[i] & ~covered;
    if (mask != 0) {
      store(rest.bytes + rest.byte_count, load<uint64_t>(bytes + std::countr_one(covered)));
      rest.byte_count += kBitCounts[mask];
      add_word(rest, at / 8, static_cast<Byte>(mask));
    }
    bytes += kBitCounts[whole.masks[i]];
  }
  result = rest;
}

const Byte* RunsLink::check(const RecordHeader& link, const Byte* end, FrameSize frame) {
  expect_intact(link.count * sizeof(Run) <= static_cast<size_t>(end - link.body),
                "a list of runs is longer than its record");
  uint64_t reach = 0;
  for (size_t i = 0; i < link.count; ++i) {
    const auto run = load<Run>(link.body + i * sizeof(Run));
    reach += uint64_t{run.skip} + run.length;
  }
  expect_intact(reach <= frame.bytes, "a run reaches outside its frame");
  return link.body + link.count * sizeof(Run);
}

}  // namespace fastframes
