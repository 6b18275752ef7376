#include "support/random.hpp"

#include <random>

namespace fastframes {

Random Random::from_system() {
  std::random_device system;
  return {uint64_t{system()} << 32 | system()};
}

}  // namespace fastframes
