// Without this, a run on Arm that fell back to the portable set would pass and test no NEON.
#include <string>

#include "check.hpp"
#include "kernels/kernels.hpp"

#ifdef __aarch64__
TEST(neon_is_the_first_set_on_arm) {
  CHECK(fastframes::available_kernels(0)->name == std::string("neon"));
}
#endif
