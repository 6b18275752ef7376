// The frame as it is. Tag::kBare saves the count that Tag::kRaw has, and is the one written.
#pragma once

#include "records/record.hpp"
#include "support/errors.hpp"

namespace fastframes {

struct RawKey {
  static constexpr const char* kName = "raw key";
  static constexpr Role kRole = Role::kKey;
  static constexpr Family kFamily = Family::kChanges;

  static KeyDraft encode(const Byte* frame, size_t size) { return {Tag::kBare, {frame, size}}; }

  static const Byte* check(const RecordHeader& key, const Byte*, FrameSize frame) {
    expect_intact(key.count == frame.bytes, "a keyframe has the wrong size");
    return key.body + key.count;
  }

  static const Byte* decode(const RecordHeader& key, FrameSize, const Canvas&) { return key.body; }
};

}  // namespace fastframes
