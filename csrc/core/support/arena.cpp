#include "support/arena.hpp"

#include <algorithm>
#include <utility>

#include "support/block_pool.hpp"

namespace fastframes {
namespace {

constexpr size_t kSmallestMapped = size_t{64} << 10;

std::shared_ptr<Byte> segment_memory(size_t size) {
  if (size < kSmallestMapped) return {new Byte[size], std::default_delete<Byte[]>()};
  const auto block = std::make_shared<Block>(size);
  return {block, block->data()};
}

}  // namespace

uint32_t Arena::add_segment(size_t size) {
  if (first_free_ == kNone) {
    segments_.emplace_back();
    first_free_ = static_cast<uint32_t>(segments_.size() - 1);
  }
  Segment& segment = segments_[first_free_];
  segment.memory = segment_memory(size);
  segment.users = 1;
  return std::exchange(first_free_, segment.next_free);
}

Arena::Place Arena::allocate(size_t size, size_t total) {
  if (filling_ != kNone && used_ + size + kPadding <= room_) {
    ++segments_[filling_].users;
    return {filling_, static_cast<uint32_t>(std::exchange(used_, used_ + size))};
  }
  // The oldest and newest segments are partly empty, so each is a small part of the whole.
  constexpr size_t kSmallest = 4096, kLargest = size_t{32} << 20, kSegments = 64;
  const size_t wanted = std::clamp(std::bit_floor(total / kSegments), kSmallest, kLargest);
  // On the heap and on huge pages a segment's unused end is resident, so what would leave much of
  // one unused gets a segment of its own.
  const bool wastes_end = wanted < kSmallestMapped || wanted >= Block::kHugePage;
  if (size + kPadding > (wastes_end ? wanted / 16 : wanted)) {
    return {add_segment(size + kPadding), 0};
  }
  filling_ = add_segment(wanted);
  room_ = wanted;
  used_ = size;
  return {filling_, 0};
}

void Arena::release(Place place) noexcept {
  Segment& segment = segments_[place.segment];
  if (--segment.users != 0) return;
  segment.memory.reset();
  segment.next_free = std::exchange(first_free_, place.segment);
  if (filling_ == place.segment) filling_ = kNone;
}

}  // namespace fastframes
