#pragma once

#include <numeric>

#include "replay/store/config.hpp"

namespace fastframes {

// For each of a sender's fields, its index among the receiver's: dicts may have their keys in
// another order. Each list must be a permutation.
struct FieldOrder {
  // The receiver's own order.
  explicit FieldOrder(const Config& config)
      : observations(config.observations.size()), columns(config.columns.size()) {
    std::iota(observations.begin(), observations.end(), size_t{0});
    std::iota(columns.begin(), columns.end(), size_t{0});
  }

  std::vector<size_t> observations, columns;
};

}  // namespace fastframes
