#pragma once

#include <memory>
#include <vector>

#include "support/bytes.hpp"

namespace fastframes {

// A sliding range of equal-sized records, addressed by ever-growing indices. Records never move,
// and memory follows the range. A copy shares the pages. Not thread safe, copies included.
class Pages {
 public:
  Pages(size_t record_size, size_t page_bytes);

  const Byte* operator[](Id index) const { return find(index); }
  Byte* operator[](Id index) { return find(index); }

  // Makes the records from `first` up to `end` exist. New ones are zero.
  void cover(Id first, Id end) {
    if (end > end_page_ << shift_) grow(first, end);
  }
  void drop_before(Id first) noexcept;
  void clear() noexcept;

  // Whoever has a copy of this keeps the record where it is, and `unshare` leaves it unchanged.
  const std::shared_ptr<Byte>& owner(Id index) const { return table_[slot(index >> shift_)]; }
  // Call before changing a record that a copy may be reading.
  void unshare(Id index);

 private:
  using Page = std::shared_ptr<Byte>;

  size_t slot(Id page) const { return static_cast<size_t>(page) & (table_.size() - 1); }
  Byte* find(Id index) const {
    const auto within = static_cast<size_t>(index) & ((size_t{1} << shift_) - 1);
    return table_[slot(index >> shift_)].get() + within * record_size_;
  }
  Page new_page() const;
  void grow(Id first, Id end);

  size_t record_size_;
  int shift_ = 0;
  std::vector<Page> table_;  // a ring whose size is a power of two
  Id first_page_ = 0;
  Id end_page_ = 0;
};

}  // namespace fastframes
