#pragma once

#include "support/bytes.hpp"

namespace fastframes {

// SplitMix64. The standard library's distributions differ between platforms, and a saved buffer
// must draw the same everywhere.
struct Random {
  uint64_t state = 0;

  static Random from_system();

  uint64_t next() {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  // The top of a 96-bit product, so `bound` must be under 2^32.
  uint64_t below(uint64_t bound) {
    const uint64_t bits = next();
    return ((bits >> 32) * bound + ((bits & 0xffffffff) * bound >> 32)) >> 32;
  }

  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
};

}  // namespace fastframes
