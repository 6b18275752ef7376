// The bytes that differ from the frame before: see `Delta` in kernels/kernels.hpp. The count is of
// entries, and the body is their gaps (none if dense), their masks, and then the bytes. A delta
// runs to the end of its frame's bytes.
#pragma once

#include "records/record.hpp"

namespace fastframes {

struct DeltaLink {
  static constexpr const char* kName = "delta link";
  static constexpr Role kRole = Role::kLink;
  static constexpr Family kFamily = Family::kChanges;

  // Room in `memory` for any delta between frames of `size` bytes.
  static DeltaBuilder empty(size_t size, ByteVector& memory);
  static DeltaBuilder encode(const Byte* a, const Byte* b, size_t size, ByteVector& memory);
  // Of the whole record. A delta with no entries takes no bytes.
  static size_t size(const DeltaBuilder& delta);
  static void append(ByteVector& data, const DeltaBuilder& delta);

  static const Byte* check(const RecordHeader& link, const Byte* end, FrameSize frame);

  static const Byte* apply(const RecordHeader& link, const Byte* end, Byte* frame) {
    kernels().patch(frame, parse(link));
    return end;
  }

 private:
  static Delta parse(const RecordHeader& link) {
    const auto [tag, count, body] = link;
    if (tag == Tag::kDenseDelta) return {count, nullptr, body, body + count};
    return {count, body, body + count, body + 2 * count};
  }
};

}  // namespace fastframes
