#pragma once

#include "support/block_pool.hpp"
#include "support/byte_vector.hpp"

namespace fastframes {

// Memory for bytes that leave in about the order they came. They are packed into segments, and a
// segment goes with the last of them. Through malloc, a ring of unequal chunks fragments the heap
// by a tenth and gets no huge pages. Not thread safe, but what it hands out may go at any time.
class Arena {
 public:
  // `total` is about how much is held, and sets the size of a new segment. Throws std::bad_alloc.
  ByteVector allocate(size_t size, size_t total);

 private:
  std::weak_ptr<Block> segment_;
  size_t used_ = 0;
};

}  // namespace fastframes
