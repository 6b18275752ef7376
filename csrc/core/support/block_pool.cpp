#include "support/block_pool.hpp"

#include <new>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace fastframes {
namespace {

#ifdef __linux__
Byte* map(size_t& size) {
  constexpr size_t kHugePage = Block::kHugePage;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size = (size + page - 1) / page * page;
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* start = static_cast<Byte*>(mapping);
  if (slack == 0) return start;
  const size_t skip = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  if (skip != 0) munmap(start, skip);
  munmap(start + skip + size, slack - skip);
  madvise(start + skip, size, MADV_HUGEPAGE);
  return start + skip;
}

void unmap(Byte* data, size_t size) { munmap(data, size); }
#else
constexpr std::align_val_t kAlignment{4096};
Byte* map(size_t& size) { return static_cast<Byte*>(::operator new(size, kAlignment)); }
void unmap(Byte* data, size_t) { ::operator delete(data, kAlignment); }
#endif

}  // namespace

Block::Block(size_t size) {
  data_ = map(size);
  size_ = size;
}

Block::Block(Block&& other) noexcept { *this = std::move(other); }

Block& Block::operator=(Block&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Block::~Block() {
  if (data_) unmap(data_, size_);
}

Block BlockPool::take(size_t size) {
  ++requests_;
  std::erase_if(idle_, [&](const Idle& idle) { return requests_ - idle.since > kMaxIdleRequests; });
  for (auto idle = idle_.end(); idle != idle_.begin();) {  // The newest may still be in cache.
    --idle;
    if (idle->block.size() >= size && idle->block.size() <= size + size / 2) {
      Block block = std::move(idle->block);
      idle_.erase(idle);
      return block;
    }
  }
  return Block(size);
}

void BlockPool::give_back(Block block) noexcept {
  if (block.size() > kMaxIdleBytes) return;
  idle_.push_back({std::move(block), requests_});
  while (idle_.size() > kMaxIdleBlocks || idle_bytes() > kMaxIdleBytes) idle_.erase(idle_.begin());
}

size_t BlockPool::idle_bytes() const {
  size_t total = 0;
  for (const Idle& idle : idle_) total += idle.block.size();
  return total;
}

}  // namespace fastframes
