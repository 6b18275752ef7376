// Without this, a build that fell back to the portable set would pass and test no other.
#include <doctest/doctest.h>

#include <string>

#include "kernels/kernels.hpp"

#ifdef __aarch64__
TEST_CASE("neon is the first set on arm") {
  REQUIRE(fastframes::available_kernels(0)->name == std::string("neon"));
}
#elif defined(__x86_64__)
TEST_CASE("a vector set is the first on a cpu with avx2") {
  const bool portable = fastframes::available_kernels(0)->name == std::string("portable");
  REQUIRE(portable == !__builtin_cpu_supports("avx2"));
}
#endif
