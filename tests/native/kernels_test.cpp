// Buffers have exactly the documented size, so that AddressSanitizer sees any overrun.
#include "kernels/kernels.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "codec/fingerprint.hpp"
#include "codec/strided.hpp"
#include "records/runs.hpp"
#include "support/random.hpp"

using namespace fastframes;
using Bytes = std::vector<Byte>;

namespace {

Bytes noise(Random& random, size_t size) {
  Bytes bytes(size);
  for (Byte& byte : bytes) byte = static_cast<Byte>(random.next());
  return bytes;
}

// The gaps, masks and bytes in a row, as a record has them, and padded.
Bytes diff_with(const Kernels& set, const Bytes& a, const Bytes& b, size_t& words) {
  Bytes gaps(a.size() / 8 + 1 + kPadding), masks(gaps), bytes(a.size() + kPadding);
  DeltaBuilder delta{gaps.data(), masks.data(), bytes.data()};
  set.diff(a.data(), b.data(), a.size(), delta);
  words = delta.words;
  Bytes record(2 * words + delta.byte_count + kPadding, 0xff);
  copy_value(record.data(), gaps.data(), words);
  copy_value(record.data() + words, masks.data(), words);
  copy_value(record.data() + 2 * words, bytes.data(), delta.byte_count);
  return record;
}

}  // namespace

TEST_CASE("every set notices any byte that differs") {
  Random random{5};
  for (const size_t size : {1u, 63u, 255u, 256u, 257u, 319u, 320u, 1000u}) {
    const Bytes a = noise(random, size);
    for (size_t shift = 0; shift < 64; shift += 7) {
      Bytes shifted(shift + size);
      Byte* b = shifted.data() + shift;
      std::copy(a.begin(), a.end(), b);
      for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
        REQUIRE(set->same(a.data(), b, size));
        for (size_t at = 0; at < size; ++at) {
          b[at] ^= 1;
          REQUIRE(!set->same(a.data(), b, size));
          b[at] ^= 1;
        }
      }
    }
  }
}

TEST_CASE("every set writes the same delta and it leads both ways") {
  Random random{1};
  for (int round = 0; round < 1500; ++round) {
    const Bytes a = noise(random, 1 + random.below(round % 2 ? 300 : 9000));
    Bytes b = a;
    for (size_t n = random.below(size_t{1} << random.below(15)); n != 0; --n) {
      b[random.below(b.size())] = static_cast<Byte>(random.next());
    }
    size_t words = 0, changed = 0, last_word = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) ++changed, last_word = i / 8;
    }
    const Bytes record = diff_with(kPortableKernels, a, b, words);
    const Delta delta{words, record.data(), record.data() + words, record.data() + 2 * words};
    Bytes dense(last_word + 1 + kPadding, 0xff);
    std::fill_n(dense.begin(), last_word + 1, 0);
    for (size_t i = 0, word = 0; i < words; ++i) dense[word += delta.gaps[i]] = delta.masks[i];
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      size_t their_words = 0;
      REQUIRE(diff_with(*set, a, b, their_words) == record);
      REQUIRE(their_words == words);
      REQUIRE(set->measure(delta).bytes == changed);
      REQUIRE(set->measure(delta).last_word == last_word);
      Bytes frame(a.size() + kPadding);
      copy_value(frame.data(), a.data(), a.size());
      set->patch(frame.data(), delta);
      REQUIRE(same_bytes(frame.data(), b.data(), b.size()));
      set->patch(frame.data(), delta);
      REQUIRE(same_bytes(frame.data(), a.data(), a.size()));
      set->patch(frame.data(), {last_word + 1, nullptr, dense.data(), delta.bytes});
      REQUIRE(same_bytes(frame.data(), b.data(), b.size()));
    }
  }
}

TEST_CASE("runs and the rest of a delta lead to the same frame") {
  Random random{7};
  size_t found = 0;
  for (int round = 0; round < 1500; ++round) {
    const Bytes a = noise(random, 1 + random.below(round % 50 ? 3000 : 300'000));
    Bytes b = a;
    for (size_t n = random.below(size_t{1} << random.below(7)); n != 0; --n) {
      const size_t begin = random.below(b.size()), length = random.below(2u << random.below(10));
      const auto value = static_cast<Byte>(random.next());
      for (size_t i = begin; i <= begin + length && i < b.size(); ++i) b[i] ^= value;
    }
    const size_t entries = a.size() / 8 + 1 + kPadding;
    Bytes room(2 * entries + a.size() + kPadding), rest_room(room);
    DeltaBuilder delta{&room[0], &room[entries], &room[2 * entries]};
    DeltaBuilder rest{&rest_room[0], &rest_room[entries], &rest_room[2 * entries]};
    kernels().diff(a.data(), b.data(), a.size(), delta);
    ByteVector list;
    const Runs runs{find_runs(a.data(), b.data(), a.size(), delta, list), list.data()};
    subtract_runs(delta, runs, rest);
    found += runs.count;
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      Bytes frame(a.size() + kPadding);
      copy_value(frame.data(), a.data(), a.size());
      set->patch_runs(frame.data(), runs);
      set->patch(frame.data(), {rest.words, rest.gaps, rest.masks, rest.bytes});
      REQUIRE(same_bytes(frame.data(), b.data(), b.size()));
    }
  }
  REQUIRE(found > 1500);
}

TEST_CASE("every set splits and joins any stack") {
  Random random{2};
  for (int round = 0; round < 3000; ++round) {
    const StackShape shape{1 + random.below(300), 1 + random.below(5), 1 + random.below(9)};
    const size_t size = shape.outer * shape.inner;
    const Bytes stack = noise(random, shape.count * size);
    std::vector<Bytes> expected(shape.count);
    for (size_t i = 0; i < stack.size(); ++i)
      expected[i / shape.inner % shape.count].push_back(stack[i]);
    std::vector<const Byte*> frames;
    for (Bytes& frame : expected) frame.shrink_to_fit(), frames.push_back(frame.data());
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      Bytes split(stack.size()), joined(stack.size());
      set->split(stack.data(), shape, split.data());
      for (size_t f = 0; f < shape.count; ++f)
        REQUIRE(same_bytes(&split[f * size], frames[f], size));
      set->join(frames.data(), shape, joined.data());
      REQUIRE(joined == stack);
      ByteVector memory;
      Byte* aligned = memory.scratch(stack.size());
      if (!set->emit_joined(frames.data(), shape, aligned)) continue;
      set->fence();
      REQUIRE(same_bytes(aligned, stack.data(), stack.size()));
    }
  }
}

TEST_CASE("every set fills across and down") {
  Random random{5};
  for (int round = 0; round < 500; ++round) {
    const size_t row = kMinRowSize + random.below(100), size = row * (1 + random.below(20));
    const Bytes residue = noise(random, size);
    Bytes across = residue, down = residue;
    for (size_t i = 1; i < size; ++i) across[i] ^= across[i - 1];
    for (size_t i = row; i < size; ++i) down[i] ^= down[i - row];
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      Bytes padded(size + kPadding), frame(size);
      copy_value(padded.data(), residue.data(), size);
      set->fill_across(padded.data(), size);
      REQUIRE(same_bytes(padded.data(), across.data(), size));
      set->fill_down(residue.data(), size, row, frame.data());
      REQUIRE(frame == down);
    }
  }
}

TEST_CASE("every set emits at any alignment") {
  Random random{6};
  for (int round = 0; round < 1000; ++round) {
    const size_t unit = round % 2 ? 16 : 1, skip = unit * random.below(8);
    const Bytes from = noise(random, 64 + unit * random.below(200));
    Bytes expected(skip + from.size());
    copy_value(&expected[skip], from.data(), from.size());
    for (size_t i = 0; const Kernels* set = available_kernels(i / 2); ++i) {
      Bytes to(expected.size());
      set->emit(&to[skip], from.data(), from.size(), i % 2);
      set->fence();
      REQUIRE(to == expected);
    }
  }
}

TEST_CASE("every set computes crc32c") {
  Random random{3};
  for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
    REQUIRE(set->crc32c(0, reinterpret_cast<const Byte*>("123456789"), 9) == 0xe3069283);
    for (int round = 0; round < 200; ++round) {
      const Bytes data = noise(random, 1 + random.below(size_t{1} << random.below(17)));
      const size_t cut = random.below(data.size());
      REQUIRE(set->crc32c(set->crc32c(0, data.data(), cut), &data[cut], data.size() - cut) ==
              kPortableKernels.crc32c(0, data.data(), data.size()));
    }
  }
}

TEST_CASE("every set computes one keyed sum, and a fingerprint shows any changed byte") {
  Random random{5};
  for (int round = 0; round < 300; ++round) {
    Bytes data = noise(random, 1 + random.below(size_t{1} << random.below(14)));
    const Bytes key = noise(random, (data.size() + 7) / 8 * 8);
    for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
      REQUIRE(set->keyed_sum(data.data(), data.size(), key.data()) ==
              kPortableKernels.keyed_sum(data.data(), data.size(), key.data()));
    }
    const uint32_t before = fingerprint(data);
    data[round % 2 ? data.size() - 1 : random.below(data.size())] ^=
        static_cast<Byte>(1 << round % 8);
    REQUIRE(fingerprint(data) != before);
  }
}

TEST_CASE("a strided copy reads each item from its place") {
  Random random{4};
  for (int round = 0; round < 3000; ++round) {
    const size_t item = size_t{1} << random.below(3);
    std::intptr_t shape[3], strides[3], start = 0;
    auto extent = static_cast<std::intptr_t>(item);
    const size_t innermost = random.below(3);
    for (size_t i = 0; i < 3; ++i) {
      const size_t axis = (innermost + 3 - i) % 3;
      constexpr std::intptr_t kSteps[] = {1, 1, 1, 1, 2, -1, 0};
      shape[axis] = static_cast<std::intptr_t>(1 + random.below(i ? 14 : 5));
      strides[axis] = extent * kSteps[random.below(7)];
      if (strides[axis] < 0) start -= strides[axis] * (shape[axis] - 1);
      extent = std::max(extent, std::abs(strides[axis]) * shape[axis]);
    }
    const Bytes memory = noise(random, static_cast<size_t>(extent));
    Bytes dense(static_cast<size_t>(shape[0] * shape[1] * shape[2]) * item);
    copy_strided(memory.data() + start, 3, shape, strides, item, dense.data());
    for (std::intptr_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i) {
      const std::intptr_t at = start + i / (shape[1] * shape[2]) * strides[0] +
                               i / shape[2] % shape[1] * strides[1] + i % shape[2] * strides[2];
      REQUIRE(same_bytes(&dense[static_cast<size_t>(i) * item], memory.data() + at, item));
    }
  }
}
