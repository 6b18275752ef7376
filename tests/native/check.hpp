// The little that these tests need of a framework. They build with a compiler and CMake alone.
#pragma once

namespace testing {

bool add_test(const char* name, void (*body)());
[[noreturn]] void fail(const char* condition, const char* file, int line);

// While this thread's count is zero, its allocations fail. A positive count goes down with each.
extern thread_local long allocations_left;

}  // namespace testing

#define TEST(name)                                                                  \
  static void name();                                                               \
  [[maybe_unused]] static const bool name##_added = testing::add_test(#name, name); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : testing::fail(#__VA_ARGS__, __FILE__, __LINE__))
