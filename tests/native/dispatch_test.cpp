// Without this, a run on Arm that fell back to the portable set would pass and test no NEON.
#include <doctest/doctest.h>

#include <string>

#include "kernels/kernels.hpp"

#ifdef __aarch64__
TEST_CASE("neon is the first set on arm") {
  REQUIRE(fastframes::available_kernels(0)->name == std::string("neon"));
}
#endif
