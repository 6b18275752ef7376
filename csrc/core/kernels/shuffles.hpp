// For each mask, the byte shuffles that pack a word's marked bytes and spread them again. An index
// of 0x80 gives zero on x86 and on Arm.
#pragma once

#include "support/bytes.hpp"

namespace fastframes {
namespace {

// The spare row lets a 16-byte load start at the last one.
struct Shuffles {
  Byte pack[257][8];
  Byte spread[257][8];
};

constexpr Shuffles kShuffles = [] {
  Shuffles table{};
  for (unsigned mask = 0; mask < 256; ++mask) {
    Byte count = 0;
    for (Byte place = 0; place < 8; ++place) {
      const bool marked = mask >> place & 1;
      table.spread[mask][place] = marked ? count : 0x80;
      if (marked) table.pack[mask][count++] = place;
    }
  }
  return table;
}();

}  // namespace
}  // namespace fastframes
