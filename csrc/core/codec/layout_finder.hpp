#pragma once

#include "codec/field.hpp"
#include "codec/narrowing.hpp"

namespace fastframes {

// Finds how one field's observations are stacked: the way to cut them into frames under which
// `next_obs` is `obs` moved on by one. Its answer is only a proposal, since TrackWriter compares
// the bytes at every step.
class LayoutFinder {
 public:
  struct State {
    uint32_t layout = 0;  // an index into the field's layouts; 0 is no stack
    uint32_t trust = 0;   // rises with each step that fits, and drops the layout at zero
    uint32_t wait = 0;    // steps until the next search
    uint32_t pause = 0;   // the last wait; it doubles while searches come to nothing
  };

  explicit LayoutFinder(const Field& field);

  const Layout& layout() const { return layouts_[state.layout]; }
  // Of the bytes that such a track stores. A field may have none, and a video's has no stack.
  const std::vector<Layout>& layouts(Narrowing narrowing = Narrowing::kNone) const {
    if (narrowing == Narrowing::kNone) return layouts_;
    return is_video(narrowing) ? video_layouts_ : narrow_layouts_;
  }

  // Call before storing a step, and `report` after, with whether it slid under the state's layout.
  // Steps that are stored side by side each bring a copy of the state.
  void look(State& copy, const Byte* obs, const Byte* next_obs) const {
    if (copy.layout == 0 && searches_) search(copy, obs, next_obs);
  }
  // Unless this is so, `look` reads neither observation.
  bool will_search(State copy) const { return copy.layout == 0 && searches_ && copy.wait == 0; }
  static void report(State& copy, bool slid);

  State state;

 private:
  void search(State& copy, const Byte* obs, const Byte* next_obs) const;

  std::vector<Layout> layouts_;  // no stack, then in the order to try
  std::vector<Layout> narrow_layouts_, video_layouts_;
  bool searches_ = false;
};

}  // namespace fastframes
