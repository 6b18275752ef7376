#pragma once

#include "replay/rows.hpp"
#include "replay/sum_tree.hpp"

namespace fastframes {

// The steps at which a sequence of one length can start, weighted for drawing. It is a cache:
// adds cost it nothing, and `catch_up` makes it what a new one would be. Not thread safe.
class SequenceIndex {
 public:
  SequenceIndex(size_t length, Within within, size_t capacity)
      : length_(length), within_(within), starts_(capacity, 0) {}

  bool serves(size_t length, Within within) const { return length == length_ && within == within_; }

  // `priorities` is null where all weigh the same.
  const SumTree& catch_up(const Rows& rows, const SumTree* priorities);

  // Call when a step's priority has changed, and when it has begun or ceased to follow.
  void reweigh(Id id, const SumTree& priorities) noexcept;
  void relink(Id id, const Rows& rows, const SumTree* priorities) noexcept;

 private:
  bool covers(Id id) const { return starts_.first() <= id && id < starts_.end(); }
  void rebuild(const Rows& rows, const SumTree* priorities);

  size_t length_;
  Within within_;
  SumTree starts_;  // 0.0 where no sequence fits, and -0.0 where one does at priority zero
};

}  // namespace fastframes
