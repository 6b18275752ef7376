// A finished track as one run of bytes, with a header of three bytes or more. This form is only
// ever in memory, so it needs no checks and may change.
//
//   u8       flags, and the narrowing above them
//   varints  outer and count, if stacked; inner; the number of frames; unless plain, the row size
//            and the size of the data; the number of starts, if it has any
//   bytes    the starts, the index, and the data or a pointer to its extent
#pragma once

#include <memory>
#include <vector>

#include "codec/track_view.hpp"

namespace fastframes {

size_t packed_size(const TrackView& track);
// The same as if it had no extent.
size_t whole_packed_size(const TrackView& track);
// Returns the end of what it wrote.
Byte* pack_track(const TrackView& track, Byte* to);
TrackView packed_view(const Byte* packed);

// Keeps bytes that will be read later alive and in place: its own copies, and shares of others'.
// Not thread safe.
class HeldBytes {
 public:
  // Returns a packed copy, which is padded.
  const Byte* pack(const TrackView& track);
  Words copy(Words words);
  template <class T>
  void keep(const std::shared_ptr<T>& owner) {
    if (owner && (owners_.empty() || owners_.back() != owner)) owners_.push_back(owner);
  }
  Byte* allocate(size_t size);

 private:
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<ByteVector> blocks_;
  size_t used_ = 0;  // of the last block
};

}  // namespace fastframes
