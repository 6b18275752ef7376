#pragma once

#include "replay/store/chunks.hpp"
#include "replay/store/rows.hpp"

namespace fastframes {

// Refuses an add whose steps would be stored exactly, but are not the transitions that its caller
// means. It looks at them once they are staged. Not thread safe.
class AddCheck {
 public:
  // The first so many steps of an add speak for all.
  static constexpr size_t kMostSteps = 256;

  struct Step {
    size_t input;  // its row in the add's arguments
    const Row& row;
    const Row* before;  // the step before it in its stream, if there is one
  };

  // Unless this is so, an add whose steps all follow the ones before needs no look.
  bool has_doubts() const { return doubt_ != 0; }

  // Throws std::invalid_argument.
  void look(const Config& config, const Chunks& chunks, const Steps& arguments,
            std::span<const Step> steps);

 private:
  // The signs, since the last step that led anywhere, that `obs` is given as `next_obs` too.
  unsigned doubt_ = 0;
  std::vector<uint32_t> seen_;  // checksums of the observations that gave those signs
};

}  // namespace fastframes
