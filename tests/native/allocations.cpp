// Replaces operator new with one that fails on request.
#include "allocations.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

#ifdef _WIN32
void* aligned(std::size_t size, std::size_t alignment) { return _aligned_malloc(size, alignment); }
void release(void* memory) { _aligned_free(memory); }
#else
void* aligned(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}
void release(void* memory) { std::free(memory); }
#endif

void* allocate(std::size_t size, std::size_t alignment) {
  if (testing::allocations_left == 0) throw std::bad_alloc();
  void* memory = aligned(std::max<std::size_t>(size, 1), alignment);
  if (!memory) throw std::bad_alloc();
  if (testing::allocations_left > 0) --testing::allocations_left;
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, 16); }
void* operator new[](std::size_t size) { return allocate(size, 16); }
void* operator new(std::size_t size, std::align_val_t to) {
  return allocate(size, std::size_t(to));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return aligned(std::max<std::size_t>(size, 1), 16);
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

thread_local long testing::allocations_left = -1;
