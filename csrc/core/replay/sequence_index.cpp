#include "replay/sequence_index.hpp"

#include <cmath>

namespace fastframes {
namespace {

double start_weight(Id id, const SumTree* priorities) {
  const double weight = priorities ? (*priorities)[id] : 1;
  return weight == 0 ? -0.0 : weight;
}

}  // namespace

void SequenceIndex::rebuild(const Rows& rows, const SumTree* priorities) {
  std::vector<uint32_t> reach(rows.size());
  const auto reach_of = [&](Id id) -> uint32_t& {
    return reach[static_cast<size_t>(id - rows.first())];
  };
  starts_.restart_at(rows.first());
  starts_.reserve(rows.end());
  starts_.slide(rows.first(), rows.end());
  for (Id id = rows.end(); id-- != rows.first();) {
    const Id next = rows.next(id, within_);
    reach_of(id) = next == kNoId ? 1 : reach_of(next) + 1;
    if (reach_of(id) >= length_) starts_.leaf(id) = start_weight(id, priorities);
  }
  starts_.rebuild();
}

const SumTree& SequenceIndex::catch_up(const Rows& rows, const SumTree* priorities) {
  const Id known = starts_.end();
  if (known <= rows.first() || static_cast<size_t>(rows.end() - known) > rows.size() / length_) {
    rebuild(rows, priorities);
    return starts_;
  }
  starts_.reserve(rows.end());
  starts_.slide(rows.first(), rows.end());
  for (Id last = known; last < rows.end(); ++last) {
    Id start = last;
    for (size_t i = 1; i < length_ && start != kNoId; ++i) start = rows.previous(start, within_);
    if (start != kNoId) starts_.set(start, start_weight(start, priorities));
  }
  return starts_;
}

void SequenceIndex::reweigh(Id id, const SumTree& priorities) noexcept {
  if (covers(id) && (starts_[id] != 0 || std::signbit(starts_[id]))) {
    starts_.set(id, start_weight(id, &priorities));
  }
}

void SequenceIndex::relink(Id id, const Rows& rows, const SumTree* priorities) noexcept {
  if (within_ == Within::kStream) return;
  Id start = rows.previous(id, Within::kStream);
  size_t reach = 0;
  for (Id step = start; step != kNoId && reach < length_; step = rows.next(step, within_)) ++reach;
  for (size_t back = 0; start != kNoId && back + 1 < length_; ++back) {
    if (covers(start)) {
      starts_.set(start, reach + back >= length_ ? start_weight(start, priorities) : 0);
    }
    start = rows.previous(start, within_);
  }
}

}  // namespace fastframes
