#include "support/pages.hpp"

#include <algorithm>

namespace fastframes {

Pages::Pages(size_t record_size, size_t page_bytes) : record_size_(record_size) {
  while (record_size << (shift_ + 1) <= page_bytes) ++shift_;
}

// Aligned to a cache line by hand: glibc does not reuse a freed aligned block for the next such
// request, so a sliding range would keep growing the heap.
Pages::Page Pages::new_page() const {
  const std::shared_ptr<Byte[]> memory(new Byte[(record_size_ << shift_) + 63]());
  return Page(memory, memory.get() + (-reinterpret_cast<std::uintptr_t>(memory.get()) & 63));
}

void Pages::grow(Id first, Id end) {
  if (first_page_ == end_page_) first_page_ = end_page_ = first >> shift_;
  const Id needed = ((end - 1) >> shift_) + 1;
  if (const auto count = static_cast<size_t>(needed - first_page_); count > table_.size()) {
    std::vector<Page> table(std::bit_ceil(count));
    for (Id page = first_page_; page < end_page_; ++page) {
      table[static_cast<size_t>(page) & (table.size() - 1)] = std::move(table_[slot(page)]);
    }
    table_ = std::move(table);
  }
  for (; end_page_ < needed; ++end_page_) table_[slot(end_page_)] = new_page();
}

void Pages::drop_before(Id first) noexcept {
  for (; first_page_ < std::min(first >> shift_, end_page_); ++first_page_) {
    table_[slot(first_page_)].reset();
  }
}

void Pages::clear() noexcept {
  table_ = std::vector<Page>();
  first_page_ = end_page_ = 0;
}

void Pages::unshare(Id index) {
  Page& page = table_[slot(index >> shift_)];
  // Taking a share waits for the reads of whoever gave up the last one, in any thread.
  if (Page(page).use_count() == 2) return;
  Page copy = new_page();
  std::memcpy(copy.get(), page.get(), record_size_ << shift_);
  page = std::move(copy);
}

}  // namespace fastframes
