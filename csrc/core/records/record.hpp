// What all records have in common. docs/file-format.md has the bytes of each kind.
//
// A frame is stored as a *key*, which decodes alone, or as a *link* from the frame before, or as
// both. A key is one record. A link is none at all between equal frames, and otherwise one or two.
//
// Each kind of record is a struct in a file of its own, which kinds.hpp picks by the tag:
//
//   kName, kRole, kFamily
//   check(header, end, frame)     throws FormatError unless decoding is safe, and returns the
//                                 record's end. `end` is where the frame's bytes end.
//   decode(header, frame, canvas) of a key: returns where the frame is
//   apply(header, end, frame)     of a link: changes the frame, and returns the record's end
//
// Only `check` may be given bytes from outside.
#pragma once

#include <span>

#include "kernels/kernels.hpp"
#include "support/byte_vector.hpp"
#include "support/lookahead.hpp"

namespace fastframes {

enum class Tag : Byte {
  kRaw = 0,
  kLz4 = 1,
  kDelta = 2,
  kEdges = 3,
  kEdgesDown = 4,
  kRuns = 5,
  kDenseDelta = 6,
  kBare = 7,
  kPredictedKey = 8,
  kPredictedLink = 9,
};
constexpr size_t kTagCount = 10;

enum class Role { kKey, kLink };

// A key and the links that follow it are all of one family.
enum class Family {
  kChanges,   // Links hold the bytes that changed, and lead both ways. For games.
  kPredicted  // Small residuals in strips. Links lead only forwards. For cameras and 3D scenes.
};

struct FrameSize {
  size_t bytes;
  size_t row;  // of the frame seen as an image; 0 if it has no rows of kMinRowSize
};

// Where a key is decoded.
struct Canvas {
  Byte* frame;  // padded
  ByteVector& spare;
  Lookahead& lookahead;
};

// A key that is ready to append. Its body is in the memory of whoever made it.
struct KeyDraft {
  Tag tag;
  std::span<const Byte> body;
};

// A record is a tag, a count in LEB128, and a body. A bare key has no count.
struct RecordHeader {
  Tag tag;
  size_t count;
  const Byte* body;
};

constexpr size_t kMaxRecordHeader = 6;

inline RecordHeader parse_header(const Byte* record, size_t frame_size) {
  RecordHeader header{static_cast<Tag>(record[0]), 0, record + 1};
  if (header.tag == Tag::kBare) return {Tag::kBare, frame_size, header.body};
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
  if (tag == Tag::kBare) return 1;
  for (; count >= 0x80; count >>= 7) *next++ = static_cast<Byte>(count | 0x80);
  *next++ = static_cast<Byte>(count);
  return static_cast<size_t>(next - record);
}

inline size_t header_size(size_t count) {
  Byte header[kMaxRecordHeader];
  return write_header(header, Tag::kRaw, count);
}

inline void append_header(ByteVector& data, Tag tag, size_t count) {
  const size_t start = data.size();
  data.truncate(start + write_header(data.extend(kMaxRecordHeader), tag, count));
}

inline void append_key(ByteVector& data, const KeyDraft& key) {
  append_header(data, key.tag, key.body.size());
  data.append(key.body.data(), key.body.size());
}

// Parses the header at `record`, which is followed by padding. Throws FormatError if the header,
// or as many bytes as it counts, would pass `end`.
RecordHeader checked_header(const Byte* record, const Byte* end, size_t frame_size);

}  // namespace fastframes
