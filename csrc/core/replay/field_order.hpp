#pragma once

#include <numeric>

#include "replay/config.hpp"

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

// Copies a row's columns from a sender's order into the receiver's.
class ColumnOrder {
 public:
  ColumnOrder(const Config& sender, const FieldOrder& order) {
    std::vector<size_t> sizes(order.columns.size()), offsets(sizes.size());
    for (size_t c = 0; c < sizes.size(); ++c) sizes[order.columns[c]] = sender.columns[c].size;
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), size_t{0});
    for (const size_t c : order.columns) places_.push_back({offsets[c], sizes[c]});
  }

  void copy(const Byte* from, Byte* to) const {
    for (const auto& [offset, size] : places_) {
      copy_value(to + offset, std::exchange(from, from + size), size);
    }
  }

 private:
  std::vector<std::pair<size_t, size_t>> places_;
};

}  // namespace fastframes
