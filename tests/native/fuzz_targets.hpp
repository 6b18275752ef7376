// What the fuzzers in tests/fuzz run. The native tests run it too, on the seeds and near them.
#pragma once

#include "fixtures.hpp"

namespace testing {

// An input is two bytes that choose the shapes and options, and then a payload without checksums.
struct FuzzTarget {
  const char* name;
  // Returns whether the payload was accepted. Anything wrong aborts.
  bool (*run)(const Byte* data, size_t size);
  // Inputs that are accepted.
  std::vector<Bytes> (*seeds)();
};

std::span<const FuzzTarget> fuzz_targets();

// A bit for each tag in the seeds of "chunk", and above them one for floats and one for video
// planes. The other targets' seeds are made from the packets that have those chunks.
unsigned tags_in_seeds();

}  // namespace testing
