#pragma once

#include <span>

#include "codec/narrowing.hpp"
#include "records/record.hpp"

namespace fastframes {

inline bool operator==(StackShape a, StackShape b) {
  return a.outer == b.outer && a.count == b.count && a.inner == b.inner;
}

struct Extent;

// What holds for all frames of a track.
struct TrackForm {
  StackShape shape{};
  size_t row_size = 0;
  Narrowing narrowing = Narrowing::kNone;
  bool plain = false;  // the data is the bare frames, and there is no index

  size_t frame_size() const { return shape.outer * shape.inner; }
  FrameSize frame() const { return {frame_size(), row_size}; }
};

// Borrowed 32-bit numbers, at any alignment.
struct Words {
  const Byte* data = nullptr;
  size_t count = 0;

  size_t size() const { return count; }
  bool empty() const { return count == 0; }
  size_t nbytes() const { return sizeof(uint32_t) * count; }
  const Byte* address(size_t i) const { return data + sizeof(uint32_t) * i; }
  uint32_t operator[](size_t i) const { return load<uint32_t>(address(i)); }
};

// A *track* is consecutive observations of one field, as a list of frames: observation i is the
// `shape.count` frames from `start(i)` on. This reads one wherever it lies, and owns nothing.
//
// A frame has a key, or a link, or both in that order: see records/record.hpp. Only a frame of
// Family::kChanges has both, so that a reader can start from the nearest key on either side.
struct TrackView : TrackForm {
  static constexpr uint32_t kKey = uint32_t{1} << 31;
  static constexpr uint32_t kLinked = uint32_t{1} << 30;

  std::span<const Byte> data{};    // padded
  Words index{};                   // per frame: its offset in `data`, with kKey and kLinked
  Words starts{};                  // per observation, but empty while each adds one frame
  const Extent* extent = nullptr;  // if `data` lies apart; in a file, it must be fetched first

  size_t start(size_t observation) const {
    return starts.empty() ? observation : starts[observation];
  }
  size_t frame_count(size_t observations) const { return start(observations - 1) + shape.count; }

  bool has_key(size_t frame) const { return index[frame] & kKey; }
  bool has_link(size_t frame) const { return index[frame] & kLinked; }
  // Where a frame's bytes begin in `data`, and for the one past the last, where they end.
  size_t offset(size_t frame) const {
    return frame < index.size() ? index[frame] & (kLinked - 1) : data.size();
  }
  // The bytes of the first `frames`, of a plain track too.
  size_t bytes_of(size_t frames) const { return plain ? frames * frame_size() : offset(frames); }
  RecordHeader key(size_t frame) const {
    return parse_header(data.data() + offset(frame), frame_size());
  }
  size_t key_at_or_before(size_t frame) const {
    while (!has_key(frame)) --frame;
    return frame;
  }
  // Empty if the frame has none, or equals the one before.
  std::span<const Byte> link(size_t frame) const {
    const Byte* begin = data.data() + offset(frame);
    if (has_key(frame)) {
      const RecordHeader header = key(frame);
      begin = header.body + header.count;
    }
    return {begin, data.data() + offset(frame + 1)};
  }

  // Throws FormatError unless reading is safe. LZ4 blocks are checked as they are decoded.
  void validate(size_t observations) const;
  // Its two halves. The first reads no data. The second is of the frames from `first` up to `end`,
  // and needs the key before them to have passed.
  void validate_index(size_t observations) const;
  void validate_records(size_t first, size_t end) const;
};

}  // namespace fastframes
