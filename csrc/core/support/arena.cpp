#include "support/arena.hpp"

namespace fastframes {

ByteVector Arena::allocate(size_t size, size_t total) {
  // The oldest and newest segments are partly empty, so each is a small part of the whole.
  constexpr size_t kSmallest = size_t{64} << 10, kLargest = size_t{32} << 20, kSegments = 64;
  std::shared_ptr<Block> segment = segment_.lock();
  if (!segment || used_ + size + kPadding > segment->size()) {
    const size_t wanted = std::min(std::bit_floor(total / kSegments), kLargest);
    if (wanted < kSmallest) return ByteVector(size);
    // On huge pages a segment's unused end is resident, so what would leave much gets its own.
    if (size + kPadding > (wanted < Block::kHugePage ? wanted : wanted / 16)) {
      const auto own = std::make_shared<Block>(size + kPadding);
      return ByteVector(std::shared_ptr<Byte>(own, own->data()), size);
    }
    segment_ = segment = std::make_shared<Block>(wanted);
    used_ = 0;
  }
  Byte* data = segment->data() + std::exchange(used_, used_ + size);
  return ByteVector(std::shared_ptr<Byte>(std::move(segment), data), size);
}

}  // namespace fastframes
