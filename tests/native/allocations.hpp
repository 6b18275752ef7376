// Allocations that fail on request. allocations.cpp replaces operator new for that.
#pragma once

#include <doctest/doctest.h>

#include <cstddef>
#include <new>

namespace testing {

// While this thread's count is zero, its allocations fail. A positive count goes down with each.
extern thread_local long allocations_left;

// Runs `call` with its first allocation failing, then its second, until it succeeds. No failure may
// change `state()`. Returns how many there were.
template <class State, class Call>
std::size_t starve(State state, Call call) {
  const auto before = state();
  for (long allowed = 0;; ++allowed) {
    try {
      struct Limit {
        ~Limit() { allocations_left = -1; }
      } limit;
      allocations_left = allowed;
      call();
      return static_cast<std::size_t>(allowed);
    } catch (const std::bad_alloc&) {
      REQUIRE(state() == before);
    }
  }
}

}  // namespace testing
