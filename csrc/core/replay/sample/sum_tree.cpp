#include "replay/sample/sum_tree.hpp"

#include <algorithm>

namespace fastframes {

SumTree::SumTree(size_t capacity, Id first) : first_(first), end_(first) {
  while (levels_.size() < 2 || size_t{1} << 3 * levels_.size() < capacity) {
    levels_.emplace_back(8 * sizeof(double), levels_.empty() ? 16384 : 2048);
  }
}

void SumTree::reserve(Id end) {
  if (end <= end_) return;
  for (size_t level = 0; level < levels_.size(); ++level) {
    levels_[level].cover(node_of(first_, level), node_of(end - 1, level) + 1);
  }
}

void SumTree::slide(Id first, Id end) noexcept {
  for (Id id = first_; id < std::min(first, end_); ++id) set(id, 0);
  if (first >> 3 != first_ >> 3) {
    for (size_t level = 0; level < levels_.size(); ++level) {
      levels_[level].drop_before(node_of(first, level));
    }
  }
  first_ = first;
  end_ = end;
}

void SumTree::restart_at(Id first) noexcept {
  for (Pages& level : levels_) level.clear();
  first_ = end_ = first;
}

double SumTree::node_sum(size_t level, Id index) const {
  const double* w = node(level, index);
  return ((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7]));
}

void SumTree::refresh(size_t level, Id index) noexcept {
  node(level + 1, index >> 3)[index & 7] = node_sum(level, index);
}

void SumTree::set(Id id, double weight) noexcept {
  leaf(id) = weight;
  for (size_t level = 0; level + 1 < levels_.size(); ++level) refresh(level, node_of(id, level));
}

void SumTree::rebuild() noexcept {
  for (size_t level = 0; first_ != end_ && level + 1 < levels_.size(); ++level) {
    for (Id i = node_of(first_, level); i <= node_of(end_ - 1, level); ++i) refresh(level, i);
  }
}

double SumTree::total() const {
  if (first_ == end_) return 0;
  const size_t top = levels_.size() - 1;
  const Id low = node_of(first_, top), high = node_of(end_ - 1, top);
  return node_sum(top, low) + (high != low ? node_sum(top, high) : 0);
}

// All draws go down one level at a time, so that their cache misses overlap.
void SumTree::draw(Random& random, std::span<Id> ids) const {
  const size_t top = levels_.size() - 1;
  const Id low = node_of(first_, top);
  const double all = total(), low_sum = node_sum(top, low);
  std::vector<double> remainders(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const double point = random.fraction() * all;
    const bool high = point >= low_sum && all > low_sum;
    ids[i] = low + high;
    remainders[i] = high ? point - low_sum : point;
  }
  for (size_t level = levels_.size(); level-- != 0;) {
    for (size_t i = 0; i < ids.size(); ++i) {
      const double* weights = node(level, ids[i]);
      double before[8] = {};
      size_t child = 0;
      for (size_t c = 1; c < 8; ++c) {
        before[c] = before[c - 1] + weights[c - 1];
        child += before[c] <= remainders[i];
      }
      while (weights[child] == 0) --child;  // Rounding can carry a point past the last weight.
      remainders[i] -= before[child];
      ids[i] = ids[i] * 8 + static_cast<Id>(child);
      if (level != 0) prefetch(node(level - 1, ids[i]));
    }
  }
}

}  // namespace fastframes
