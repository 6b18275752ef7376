// A key for flat-shaded screens. Its body is a delta from zeros to a residue, which is zero inside
// every flat area. For Tag::kEdges the residue is each byte XOR the one before. For kEdgesDown,
// each row is first XORed with the one above.
#pragma once

#include "records/record.hpp"

namespace fastframes {

struct EdgesKey {
  static constexpr const char* kName = "edges key";
  static constexpr Role kRole = Role::kKey;
  static constexpr Family kFamily = Family::kChanges;

  struct Memory {
    ByteVector residue, delta, across, down;
  };

  // Gives a raw key where this kind does not pay. A draft of each tag can be held at once.
  static KeyDraft encode(Tag tag, const Byte* frame, FrameSize size, Memory& memory);
  // No key of this tag is smaller. Finding that takes a fraction of the time of `encode`.
  static size_t least_size(Tag tag, const Byte* frame, FrameSize size);
  static const Byte* check(const RecordHeader& key, const Byte* end, FrameSize frame);
  static const Byte* decode(const RecordHeader& key, FrameSize frame, const Canvas& canvas);
};

}  // namespace fastframes
