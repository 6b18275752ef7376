#pragma once

#include <vector>

#include "codec/field.hpp"
#include "codec/track_view.hpp"

namespace fastframes {

// How frames are encoded for a track. Reading it needs none of this.
struct TrackStyle {
  Codec codec;
  Picture picture;
};

// A track that owns its bytes and can grow. TrackView explains them, and TrackWriter adds to them.
struct Track : TrackForm {
  Track() = default;
  // `layout` is of the bytes to store.
  Track(const Layout& layout, Codec codec, Narrowing narrowed);

  ByteVector data;
  std::vector<uint32_t> index, starts;

  // Valid until the track changes.
  TrackView view() const {
    return {*this, {data.data(), data.size()}, words_of(index), words_of(starts)};
  }

  // Makes it an empty track of this form, and keeps its memory.
  void reset(const TrackForm& form) noexcept;

  // Goes back to the first `observations`, also from the middle of a failed append.
  void truncate(size_t observations) noexcept;

  // If no frame has shrunk, makes the track plain, which drops the tags and the index.
  void simplify();
  bool can_be_simplified() const;

 private:
  static Words words_of(const std::vector<uint32_t>& list) {
    return {reinterpret_cast<const Byte*>(list.data()), list.size()};
  }
};

}  // namespace fastframes
