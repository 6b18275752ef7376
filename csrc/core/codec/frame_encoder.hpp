#pragma once

#include "codec/track.hpp"

namespace fastframes {

// Chooses each frame's encoding. It owns only working memory: every choice follows from the track,
// so a loaded buffer encodes as the saved one would have. Not thread safe.
class FrameEncoder {
 public:
  explicit FrameEncoder(Codec codec) : codec_(codec) {}

  Track new_track(StackShape shape) const;

  // `previous` is the track's last frame, if it has one. After an exception, truncate the track.
  void append(Track& track, const Byte* frame, const Byte* previous);

 private:
  struct Key {
    Tag tag;
    const Byte* bytes;
    size_t size;
  };

  Key make_key(const Byte* frame, size_t size);
  DeltaBuilder make_delta(const Byte* frame, const Byte* previous, size_t size);

  Codec codec_;
  ByteVector key_memory_, delta_memory_;
};

}  // namespace fastframes
