// Records for frames that change everywhere, but by little: cameras, depth sensors and 3D scenes.
//
// A key holds the frame, and a link the frame less the one before. That is cut into strips (see
// picture.hpp), and each strip into planes. A plane's residuals are its bytes as they are, or less
// the row above. They are packed as kernels/planes.hpp says. The count is of bytes, and the body is
//
//   of a key only: the Picture
//   u32 for each strip: where it starts, counted from the first of these
//   for each strip and each of its planes: u16 entries, plus kFromAbove; the packed plane
//
// Every step is a sum of bytes, so a reader can add up the records of one strip, from the key to
// the frame that it wants, and never needs a whole frame in the cache.
#pragma once

#include <vector>

#include "records/picture.hpp"
#include "records/record.hpp"

namespace fastframes {

constexpr size_t kFromAbove = 0x8000;

struct PredictedLink {
  static constexpr const char* kName = "predicted link";
  static constexpr Role kRole = Role::kLink;
  static constexpr Family kFamily = Family::kPredicted;

  // `picture` is that of its key.
  static const Byte* check(const RecordHeader& link, const Picture& picture, FrameSize frame);
};

struct PredictedKey {
  static constexpr const char* kName = "predicted key";
  static constexpr Role kRole = Role::kKey;
  static constexpr Family kFamily = Family::kPredicted;

  static Picture picture(const RecordHeader& key) { return load<Picture>(key.body); }
  static const Byte* strips(const RecordHeader& key) { return key.body + sizeof(Picture); }
  static const Byte* check(const RecordHeader& key, const Byte* end, FrameSize frame);
};

// Writes predicted records. It owns only working memory. Not thread safe.
class PredictedEncoder {
 public:
  // About how many bytes a frame would take, from a small part of it.
  struct Estimate {
    size_t key;
    size_t link;
    Picture picture;  // with the colour transform only if that pays
  };

  // Whether frames of this picture are large enough to estimate.
  static bool serves(const Picture& picture) { return picture.pixels >= 2 * kPatchPixels; }

  // The link is from `previous`, under `picture` as it is. Without one it is as large as the frame.
  Estimate estimate(const Picture& picture, size_t size, const Byte* frame, const Byte* previous);

  // Appends a key, or with `previous` a link, on up to `threads` threads.
  void append(ByteVector& data, const Picture& picture, size_t size, const Byte* frame,
              const Byte* previous, size_t threads);

 private:
  static constexpr size_t kPatchPixels = 4 * kBlockBytes;

  ByteVector planes_, strips_;
};

// Takes each decoded strip while that is in the first-level cache.
class StripSink {
 public:
  // A strip that is not needed is not decoded.
  virtual bool needs(const Picture::Strip& strip) const = 0;
  // `frame` counts the frames that are wanted.
  virtual void take(size_t frame, const Byte* planes, const Picture::Strip& strip) = 0;

  size_t margin = 0;  // the bytes that it may read before and after the planes

 protected:
  ~StripSink() = default;
};

// Decodes predicted records. It owns only working memory. Not thread safe.
class PredictedDecoder {
 public:
  // `records` has the strips of a key and of the links after it, or null for an empty link.
  // `wanted` has the places in it of some frames, ascending, and the last among them.
  void decode(const Picture& picture, size_t size, std::span<const Byte* const> records,
              std::span<const size_t> wanted, StripSink& sink, Lookahead& lookahead);

 private:
  ByteVector memory_;
};

}  // namespace fastframes
