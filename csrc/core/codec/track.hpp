#pragma once

#include <span>
#include <vector>

#include "codec/field.hpp"
#include "codec/narrowing.hpp"
#include "records/record.hpp"

namespace fastframes {

// How frames are encoded for a track. Reading it needs none of this.
struct TrackStyle {
  Codec codec;
  Picture picture;
};

inline bool operator==(StackShape a, StackShape b) {
  return a.outer == b.outer && a.count == b.count && a.inner == b.inner;
}

// Consecutive observations of one field, as a list of frames: observation i is the `shape.count`
// frames from `start(i)` on. TrackWriter adds to it and TrackReader decodes it.
//
// A frame has a key, or a link, or both in that order: see records/record.hpp. Only a frame of
// Family::kChanges has both, so that a reader can start from the nearest key on either side.
struct Track {
  static constexpr uint32_t kKey = uint32_t{1} << 31;
  static constexpr uint32_t kLinked = uint32_t{1} << 30;

  Track() = default;
  // `layout` is of the bytes to store.
  Track(const Layout& layout, Codec codec, Narrowing narrowed);

  StackShape shape{};
  size_t row_size = 0;
  Narrowing narrowing = Narrowing::kNone;
  bool plain = false;  // `data` is the bare frames, and `index` is empty
  ByteVector data;
  std::vector<uint32_t> index;   // per frame: its offset in `data`, with kKey and kLinked
  std::vector<uint32_t> starts;  // per observation, but empty while each adds one frame

  size_t frame_size() const { return shape.outer * shape.inner; }
  FrameSize frame() const { return {frame_size(), row_size}; }
  size_t start(size_t observation) const {
    return starts.empty() ? observation : starts[observation];
  }
  size_t frame_count(size_t observations) const { return start(observations - 1) + shape.count; }
  size_t index_bytes() const { return sizeof(uint32_t) * (index.size() + starts.size()); }

  bool has_key(size_t frame) const { return index[frame] & kKey; }
  bool has_link(size_t frame) const { return index[frame] & kLinked; }
  // Where a frame's bytes begin in `data`, and for the one past the last, where they end.
  size_t offset(size_t frame) const {
    return frame < index.size() ? index[frame] & (kLinked - 1) : data.size();
  }
  RecordHeader key(size_t frame) const {
    return parse_header(data.data() + offset(frame), frame_size());
  }
  size_t key_at_or_before(size_t frame) const {
    while (!has_key(frame)) --frame;
    return frame;
  }
  // The key with the fewest bytes of links between it and `frame`.
  size_t nearest_key(size_t frame) const { return nearest_key(frame, key_at_or_before(frame)); }
  size_t nearest_key(size_t frame, size_t key_before) const;
  // Empty if the frame has none, or equals the one before.
  std::span<const Byte> link(size_t frame) const {
    const Byte* begin = data.data() + offset(frame);
    if (has_key(frame)) {
      const RecordHeader header = key(frame);
      begin = header.body + header.count;
    }
    return {begin, data.data() + offset(frame + 1)};
  }

  // For reading two observations from `frame` on. The second call reads what the first has loaded.
  void prefetch_index(size_t frame) const;
  std::span<const Byte> bytes_to_prefetch(size_t frame) const;

  // Goes back to the first `observations`, also from the middle of a failed append.
  void truncate(size_t observations) noexcept;

  // If no frame has shrunk, makes the track plain, which drops the tags and the index.
  void simplify() noexcept;

  // Throws FormatError unless reading is safe. LZ4 blocks are checked as they are decoded.
  void validate(size_t observations) const;
};

}  // namespace fastframes
