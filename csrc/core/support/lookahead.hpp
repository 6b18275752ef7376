#pragma once

#include <algorithm>
#include <span>

#include "support/bytes.hpp"

namespace fastframes {

// Bytes that will be read soon. They are fetched a few cache lines at a time between other work,
// since a long burst of prefetches would itself have to wait.
class Lookahead {
 public:
  // Fetches some of what is left of the bytes before.
  void expect(std::span<const Byte> bytes) {
    fetch(64);
    left_ = bytes;
  }

  void fetch(size_t lines) {
    if (left_.empty()) return;
    const size_t size = std::min(left_.size(), 64 * lines);
    prefetch(left_.data(), size);
    left_ = left_.subspan(size);
  }

 private:
  std::span<const Byte> left_;
};

}  // namespace fastframes
