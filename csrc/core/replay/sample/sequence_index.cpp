#include "replay/sample/sequence_index.hpp"

#include <cmath>

namespace fastframes {
namespace {

double start_weight(Id id, const SumTree* priorities) {
  const double weight = priorities ? (*priorities)[id] : 1;
  return weight == 0 ? -0.0 : weight;
}

}  // namespace

void SequenceIndex::cover(const Rows& rows) {
  trails_.drop_before(rows.first());
  trails_.cover(rows.first(), rows.end());
  starts_.reserve(rows.end());
  starts_.slide(rows.first(), rows.end());
}

void SequenceIndex::rebuild(const Rows& rows, const SumTree* priorities) {
  const std::vector<uint32_t> reach = reach_of_rows(rows, within_, rows.end());
  trails_.clear();
  starts_.restart_at(rows.first());
  cover(rows);
  for (Id id = rows.first(); id < rows.end(); ++id) {
    if (reach[static_cast<size_t>(id - rows.first())] < length_ || leaves_out(rows[id])) continue;
    starts_.leaf(id) = start_weight(id, priorities);
  }
  starts_.rebuild();
}

void SequenceIndex::set_trail(Id id, Id value) {
  store(trails_[id], static_cast<Trail>(value) == value ? static_cast<Trail>(value) : 0);
}

// Returns kNoId if fewer steps are held up to `last`.
Id SequenceIndex::start_of_sequence_to(Id last, const Rows& rows) {
  if (length_ == 1) return leaves_out(rows[last]) ? kNoId : last;
  const Id before = rows.previous(last, within_);
  const Trail left = before == kNoId ? 0 : trail(before);
  if (left < 0) {
    set_trail(last, left + 1);
    return kNoId;
  }
  Id start = before - left;
  if (left == 0 || !rows.holds(start)) {
    start = last;
    size_t steps = 1;
    for (; steps < length_ && (start = rows.previous(start, within_)) != kNoId;) ++steps;
    if (start == kNoId) {
      set_trail(last, -static_cast<Id>(length_ - steps - 1));
      return kNoId;
    }
  }
  set_trail(last, last - rows.next(start, within_));
  return start;
}

const SumTree& SequenceIndex::catch_up(const Rows& rows, const SumTree* priorities) {
  const Id known = starts_.end();
  if (known <= rows.first() || static_cast<size_t>(rows.end() - known) > rows.size() / 8) {
    rebuild(rows, priorities);
    return starts_;
  }
  cover(rows);
  for (Id last = known; last < rows.end(); ++last) {
    const Id start = start_of_sequence_to(last, rows);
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
  Id later = id;
  for (size_t i = 0; i < length_ && covers(later); ++i) {
    set_trail(later, 0);
    later = rows.next(later, Within::kStream);
  }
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
