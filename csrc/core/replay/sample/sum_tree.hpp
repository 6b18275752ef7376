#pragma once

#include <span>

#include "support/pages.hpp"
#include "support/random.hpp"

namespace fastframes {

// Weights of a sliding range of ids, drawn from in logarithmic time. A node is eight sums, one
// cache line. Sums are recomputed, never adjusted, so they cannot drift, and the tree depends only
// on its weights. Not thread safe.
class SumTree {
 public:
  // The range is empty at `first`. When drawn from, it must span at most `capacity` ids.
  SumTree(size_t capacity, Id first);

  Id first() const { return first_; }
  Id end() const { return end_; }

  // Allocates, so that `slide` to that end cannot fail.
  void reserve(Id end);
  // Moves the range forward. The ids that enter it have weight zero.
  void slide(Id first, Id end) noexcept;
  void restart_at(Id first) noexcept;

  double operator[](Id id) const { return node(0, id >> 3)[id & 7]; }
  void set(Id id, double weight) noexcept;
  void prefetch_weight(Id id) const { prefetch(node(0, id >> 3)), prefetch(node(1, id >> 6)); }

  // For setting many: write through `leaf`, then call `rebuild`.
  double& leaf(Id id) { return node(0, id >> 3)[id & 7]; }
  void rebuild() noexcept;

  double total() const;
  // The total must be positive. An id of weight zero is never drawn.
  void draw(Random& random, std::span<Id> ids) const;

 private:
  const double* node(size_t level, Id index) const {
    return reinterpret_cast<const double*>(levels_[level][index]);
  }
  double* node(size_t level, Id index) { return reinterpret_cast<double*>(levels_[level][index]); }
  static Id node_of(Id id, size_t level) { return id >> 3 * (level + 1); }
  double node_sum(size_t level, Id index) const;
  void refresh(size_t level, Id index) noexcept;

  std::vector<Pages> levels_;  // leaves first; the range spans one or two nodes of the last
  Id first_, end_;
};

}  // namespace fastframes
