#pragma once

#include "codec/track.hpp"

namespace fastframes {

// Chooses each frame's encoding. It owns only working memory: every choice follows from the track,
// so a loaded buffer encodes as the saved one would have. Not thread safe.
class FrameEncoder {
 public:
  explicit FrameEncoder(Codec codec) : codec_(codec) {}

  Track new_track(const Layout& layout) const;

  // `previous` is the track's last frame, if it has one. After an exception, truncate the track.
  void append(Track& track, const Byte* frame, const Byte* previous);

 private:
  struct Key {
    Tag tag = Tag::kRaw;
    size_t size = 0;
    const Byte* bytes = nullptr;  // of a raw or LZ4 key
    DeltaBuilder edges{};         // of the others
  };

  // The runs are in `runs_`.
  struct Link {
    size_t size = 0;
    size_t runs = 0;
    DeltaBuilder delta{};
  };

  Link make_link(const Byte* previous, const Byte* frame, size_t size);
  Key make_key(Tag tag, const Track& track, const Byte* frame);
  Key best_key(const Track& track, const Byte* frame, bool is_rare);

  Codec codec_;
  ByteVector link_memory_, rest_memory_, runs_;
  ByteVector lz4_memory_, across_memory_, down_memory_, residue_memory_;
};

}  // namespace fastframes
