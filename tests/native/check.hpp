// The little that these tests need of a framework. They build with a compiler and CMake alone.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>

namespace testing {

bool add_test(const char* name, void (*body)());

[[noreturn]] inline void fail(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::abort();
}

// While this thread's count is zero, its allocations fail. A positive count goes down with each.
extern thread_local long allocations_left;

}  // namespace testing

#define TEST(name)                                                                  \
  static void name();                                                               \
  [[maybe_unused]] static const bool name##_added = testing::add_test(#name, name); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : testing::fail(#__VA_ARGS__, __FILE__, __LINE__))

namespace testing {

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
      return call(), static_cast<std::size_t>(allowed);
    } catch (const std::bad_alloc&) {
      CHECK(state() == before);
    }
  }
}

}  // namespace testing
