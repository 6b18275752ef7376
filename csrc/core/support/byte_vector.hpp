#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "support/bytes.hpp"

namespace fastframes {

// Growable, padded bytes. Unlike std::vector it leaves new bytes untouched, so spare capacity is
// not resident. Not thread safe. A failed allocation leaves it unchanged.
class ByteVector {
 public:
  ByteVector() = default;
  explicit ByteVector(size_t size) { reallocate(size), size_ = size; }
  ByteVector(const ByteVector& other) : ByteVector(other.size_) {
    copy_value(data(), other.data(), size_);
  }
  ByteVector(ByteVector&& other) noexcept { swap(other); }
  ByteVector& operator=(ByteVector other) noexcept { return swap(other), *this; }

  Byte* data() { return data_; }
  const Byte* data() const { return data_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }

  // Adds `count` bytes for the caller to fill, and returns them.
  Byte* extend(size_t count) {
    if (!data_ || size_ + count > capacity_) reallocate(std::bit_ceil(size_ + count));
    return data() + std::exchange(size_, size_ + count);
  }
  void append(const Byte* from, size_t count) { copy_value(extend(count), from, count); }
  void truncate(size_t size) noexcept { size_ = size; }

  // Whoever has a copy of this keeps the present bytes where they are, even if the vector grows.
  const std::shared_ptr<Byte>& share() const {
    if (owned_) shared_ = std::shared_ptr<Byte>(std::shared_ptr<Byte[]>(std::move(owned_)), data_);
    return shared_;
  }

  // At least `size` bytes of working memory, on a cache line. The content is not kept.
  Byte* scratch(size_t size) {
    if (size_ < size + 64) *this = ByteVector(size + 64);
    return data() + (-reinterpret_cast<std::uintptr_t>(data()) & 63);
  }

 private:
  void reallocate(size_t capacity) {
    std::unique_ptr<Byte[]> block(new Byte[capacity + kPadding]);
    copy_value(block.get(), data(), size_);
    owned_ = std::move(block);
    shared_.reset();
    data_ = owned_.get();
    capacity_ = capacity;
  }
  void swap(ByteVector& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(owned_, other.owned_);
    std::swap(shared_, other.shared_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Byte* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  // One of the two holds the memory.
  mutable std::unique_ptr<Byte[]> owned_;
  mutable std::shared_ptr<Byte> shared_;
};

}  // namespace fastframes
