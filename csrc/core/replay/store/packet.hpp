#pragma once

#include <limits>
#include <set>

#include "codec/extent.hpp"
#include "codec/packed_track.hpp"

namespace fastframes {

struct PacketHeader {
  uint64_t writer = 0;  // a random identity
  uint64_t number = 0;  // counts up by one with each of that writer's packets that has steps
  size_t steps = 0;
};

// Encoded steps that a store can adopt, with their fields in its order: a packet that has been read
// and checked, or the content of another buffer.
struct Packet {
  static constexpr double kNoPriority = std::numeric_limits<double>::quiet_NaN();

  struct Chunk {
    Id stream;
    uint32_t steps;
  };

  // Chunks are numbered as steps first name them. Those of a stream come one after the other, and
  // each has its steps in order, up to its last.
  struct Step {
    uint32_t chunk;
    std::uint16_t step;
    Byte flags;  // of a Row
    float discount;
  };

  PacketHeader header;
  std::vector<Chunk> chunks;
  std::vector<const Byte*> tracks;  // packed; one for each field of each chunk
  HeldBytes memory;                 // of the tracks
  std::vector<Step> steps;
  ByteVector columns;              // a row's for each step
  std::vector<double> priorities;  // one for each step

  // Only for `take_stored`: one or null for each track, and the files that the columns point into.
  Extents extents;
  std::set<std::shared_ptr<const InputFile>> files;
};

}  // namespace fastframes
