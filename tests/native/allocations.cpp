// Replaces operator new with one that fails on request.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "check.hpp"

namespace {

void* allocate(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  if (testing::allocations_left == 0 ||
      posix_memalign(&memory, alignment, std::max<std::size_t>(size, 1)) != 0) {
    throw std::bad_alloc();
  }
  if (testing::allocations_left > 0) --testing::allocations_left;
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, 16); }
void* operator new[](std::size_t size) { return allocate(size, 16); }
void* operator new(std::size_t size, std::align_val_t to) {
  return allocate(size, std::size_t(to));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }

thread_local long testing::allocations_left = -1;
