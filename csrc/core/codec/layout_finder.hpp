#pragma once

#include "codec/field.hpp"

namespace fastframes {

// Finds how one field's observations are stacked: the way to cut them into frames under which
// `next_obs` is `obs` moved on by one. Its answer is only a proposal, since TrackWriter compares
// the bytes at every step. Not thread safe.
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
  const std::vector<Layout>& layouts() const { return layouts_; }

  // Call before storing a step, and `report` after, with whether it slid under `layout()`.
  void look(const Byte* obs, const Byte* next_obs) {
    if (state.layout == 0 && searches_) search(obs, next_obs);
  }
  void report(bool slid);

  State state;

 private:
  void search(const Byte* obs, const Byte* next_obs);
  void back_off();

  std::vector<Layout> layouts_;  // no stack, then in the order to try
  bool searches_ = false;
};

}  // namespace fastframes
