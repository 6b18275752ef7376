#include "codec/frame_encoder.hpp"

#include "codec/lz4_block.hpp"

namespace fastframes {
namespace {

// Below this, a frame's index entry and header cost about what compression could save.
constexpr size_t kSmallestCompressed = 128;

// A new key is due once the deltas since the last are this many times its size. Keys thus take a
// fixed share of the memory, and reaching a frame a fixed multiple of the work of its key.
constexpr size_t kDeltaBytesPerKeyByte = 6;
constexpr size_t kMaxFramesPerKey = 64;

// On noise, compression is tried for one frame in this many.
constexpr size_t kNoiseRetry = 8;

bool is_noise(const Track& track, size_t frame) {
  return !track.has_link(frame) && track.key(frame).tag == Tag::kRaw;
}

void append_header(Track& track, Tag tag, size_t count) {
  const size_t start = track.data.size();
  track.data.truncate(start + write_header(track.data.extend(kMaxRecordHeader), tag, count));
}

}  // namespace

Track FrameEncoder::new_track(StackShape shape) const {
  Track track;
  track.shape = shape;
  track.plain = codec_ == Codec::kNone || track.frame_size() < kSmallestCompressed;
  return track;
}

FrameEncoder::Key FrameEncoder::make_key(const Byte* frame, size_t size) {
  Byte* block = key_memory_.scratch(size);
  const size_t length = lz4_compress(frame, size, block);
  return length != 0 ? Key{Tag::kLz4, block, length} : Key{Tag::kRaw, frame, size};
}

DeltaBuilder FrameEncoder::make_delta(const Byte* frame, const Byte* previous, size_t size) {
  const size_t entries = size / 8 + 1 + kPadding;
  Byte* memory = delta_memory_.scratch(2 * entries + size);
  DeltaBuilder delta{memory, memory + entries, memory + 2 * entries};
  kernels().diff(previous, frame, size, delta);
  return delta;
}

void FrameEncoder::append(Track& track, const Byte* frame, const Byte* previous) {
  const size_t size = track.frame_size();
  if (track.plain) return track.data.append(frame, size);

  const size_t number = track.index.size();
  Key key{};  // Either is absent while its `bytes` is null.
  DeltaBuilder delta{};
  if (number >= 2 && number % kNoiseRetry != 0 && is_noise(track, number - 1) &&
      is_noise(track, number - 2)) {
    key = Key{Tag::kRaw, frame, size};
  } else if (number == 0 || codec_ != Codec::kDelta) {
    key = make_key(frame, size);
  } else {
    delta = make_delta(frame, previous, size);
    const size_t delta_size = 2 * delta.words + delta.byte_count;
    const size_t last_key = track.key_at_or_before(number - 1);
    const size_t key_size = track.key(last_key).count;
    const bool due =
        number - last_key >= kMaxFramesPerKey ||
        track.data.size() - track.offset(last_key + 1) >= kDeltaBytesPerKeyByte * key_size;
    if (due || delta_size >= key_size) {
      key = make_key(frame, size);
      // Deltas decode faster, so they win a near tie.
      if (delta_size >= std::min(size, key.size + key.size / 4)) {
        delta = {};
      } else if (!due) {
        key = {};
      }
    }
  }

  track.index.push_back(static_cast<uint32_t>(track.data.size()) | (key.bytes ? Track::kKey : 0) |
                        (delta.bytes ? Track::kLinked : 0));
  if (key.bytes) {
    append_header(track, key.tag, key.size);
    track.data.append(key.bytes, key.size);
  }
  if (delta.words != 0) {
    append_header(track, Tag::kDelta, delta.words);
    track.data.append(delta.gaps, delta.words);
    track.data.append(delta.masks, delta.words);
    track.data.append(delta.bytes, delta.byte_count);
  }
}

}  // namespace fastframes
