// The byte layout of one stored frame. A key is `tag, varint size, bytes`. A delta is `tag, varint
// words, gaps, masks, bytes`, with no gaps if dense, or nothing at all between equal frames. A link
// is a delta, with `tag, varint count, runs` before it where there are any. Parsing trusts its
// input: Track::validate comes first for bytes from outside.
#pragma once

#include "kernels/kernels.hpp"

namespace fastframes {

// The bytes of an edges key are a delta from zeros to a residue, which is zero inside every flat
// area. For kEdges it is each byte XOR the one before. For kEdgesDown, each row is first XORed with
// the one above.
enum class Tag : Byte {
  kRaw = 0,
  kLz4 = 1,
  kDelta = 2,
  kEdges = 3,
  kEdgesDown = 4,
  kRuns = 5,
  kDenseDelta = 6
};

constexpr size_t kMaxRecordHeader = 6;

struct RecordHeader {
  Tag tag;
  size_t count;
  const Byte* body;
};

inline RecordHeader parse_header(const Byte* record) {
  RecordHeader header{static_cast<Tag>(record[0]), 0, record + 1};
  for (int shift = 0; shift < 35; shift += 7) {
    const Byte part = *header.body++;
    header.count |= size_t{part & 0x7fu} << shift;
    if (part < 0x80) break;
  }
  return header;
}

// Returns the header's length.
inline size_t write_header(Byte* record, Tag tag, size_t count) {
  Byte* next = record;
  *next++ = static_cast<Byte>(tag);
  for (; count >= 0x80; count >>= 7) *next++ = static_cast<Byte>(count | 0x80);
  *next++ = static_cast<Byte>(count);
  return static_cast<size_t>(next - record);
}

inline Delta delta_of(const RecordHeader& header) {
  if (header.tag == Tag::kDenseDelta)
    return {header.count, nullptr, header.body, header.body + header.count};
  return {header.count, header.body, header.body + header.count, header.body + 2 * header.count};
}

inline Runs runs_of(const RecordHeader& header) { return {header.count, header.body}; }

}  // namespace fastframes
