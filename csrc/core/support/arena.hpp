#pragma once

#include <memory>
#include <vector>

#include "support/bytes.hpp"

namespace fastframes {

// Memory for bytes that leave in about the order they came. They are packed into segments, and a
// segment goes with the last of them. Through malloc, a ring of unequal chunks fragments the heap
// by a tenth and gets no huge pages. Not thread safe. A copy shares the bytes, and must not
// allocate.
class Arena {
 public:
  struct Place {
    uint32_t segment, offset;
  };

  // Padded bytes. `total` is about how much is held, and sets the size of a new segment.
  Place allocate(size_t size, size_t total);
  void release(Place place) noexcept;

  Byte* operator[](Place place) const { return owner(place).get() + place.offset; }
  // Whoever has a copy of this keeps the bytes, on any thread, even once they are released.
  const std::shared_ptr<Byte>& owner(Place place) const { return segments_[place.segment].memory; }

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};

  struct Segment {
    std::shared_ptr<Byte> memory;
    uint32_t users = 0;
    uint32_t next_free = kNone;
  };

  uint32_t add_segment(size_t size);

  std::vector<Segment> segments_;
  uint32_t first_free_ = kNone;
  uint32_t filling_ = kNone;  // the segment that `used_` and `room_` are of
  size_t used_ = 0, room_ = 0;
};

}  // namespace fastframes
