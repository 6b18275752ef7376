#pragma once

#include <limits>

#include "replay/chunks.hpp"

namespace fastframes {

struct PacketHeader {
  uint64_t writer = 0;  // a random identity
  uint64_t number = 0;  // counts up by one with each of that writer's packets that has steps
  size_t steps = 0;
};

// A packet that has been read and checked, with its fields in the receiver's order.
struct Packet {
  static constexpr double kNoPriority = std::numeric_limits<double>::quiet_NaN();

  // The chunks of a stream come one after the other, and each has all of its steps, in order.
  struct Step {
    uint32_t chunk;
    std::uint16_t step;
    std::uint16_t flags;  // of a Row
  };

  PacketHeader header;
  std::vector<Chunk> chunks;
  std::vector<Step> steps;
  ByteVector columns;              // a row's for each step
  std::vector<double> priorities;  // one for each step
};

}  // namespace fastframes
