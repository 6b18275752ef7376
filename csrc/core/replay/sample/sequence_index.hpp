#pragma once

#include "replay/sample/sum_tree.hpp"
#include "replay/sample/walks.hpp"

namespace fastframes {

// The steps at which a sequence of one length can start, weighted for drawing. It is a cache:
// adds cost it nothing, and `catch_up` makes it what a new one would be. Not thread safe.
class SequenceIndex {
 public:
  struct Kind {
    size_t length;
    Within within;
    bool needs_next_obs = false;  // whether open ends are left out; only for a length of 1

    bool operator==(const Kind&) const = default;
  };

  SequenceIndex(Kind kind, size_t capacity)
      : length_(kind.length),
        within_(kind.within),
        needs_next_obs_(kind.needs_next_obs),
        starts_(capacity, 0),
        trails_(sizeof(Trail), 16384) {}

  Kind kind() const { return {length_, within_, needs_next_obs_}; }

  // `priorities` is null where all weigh the same.
  const SumTree& catch_up(const Rows& rows, const SumTree* priorities);

  // Call when a step's priority has changed, and when it has begun or ceased to follow.
  void reweigh(Id id, const SumTree& priorities) noexcept;
  void relink(Id id, const Rows& rows, const SumTree* priorities) noexcept;

 private:
  // What a step leaves for its stream's next, to spare it the walk back to its sequence's start.
  // Above zero: how many ids back that start is. Below: for how many steps no sequence can end.
  // Zero says nothing.
  using Trail = std::int32_t;

  Trail trail(Id id) const { return load<Trail>(trails_[id]); }
  void set_trail(Id id, Id value);
  Id start_of_sequence_to(Id last, const Rows& rows);
  bool leaves_out(const Row& row) const { return needs_next_obs_ && row.is_open_end(); }
  void cover(const Rows& rows);
  bool covers(Id id) const { return starts_.first() <= id && id < starts_.end(); }
  void rebuild(const Rows& rows, const SumTree* priorities);

  size_t length_;
  Within within_;
  bool needs_next_obs_;
  SumTree starts_;  // 0.0 where no sequence fits, and -0.0 where one does at priority zero
  Pages trails_;
};

}  // namespace fastframes
