#pragma once

#include <atomic>

#include "replay/store.hpp"

namespace fastframes {

// Notices uses of a store that are legal but almost surely slips, for the caller to warn of. Call
// the `look` methods under the store's mutex. `take` needs none.
class Slips {
 public:
  enum Kind : unsigned {
    kSameObservation = 1,  // step after step, `obs` was given as `next_obs` too
    kShortStreams = 2,     // eviction leaves streams fewer steps than a return needs
    kNoEpisodes = 4,       // a read walks along episodes, but no step follows another
  };

  // After an add, of which it reads the last few steps.
  void look_at_add(const Store& store, const Steps& steps);
  void look_at_horizon(const Store& store, size_t n_step);
  // For any read of more than single steps.
  void look_at_walk() {
    if (breaks_ >= 32 && !(found_ & (kNoEpisodes | kSameObservation))) report(kNoEpisodes);
  }

  // The kinds that were found since the last call. Each is found once.
  unsigned take() { return fresh_.load(std::memory_order_relaxed) ? fresh_.exchange(0) : 0; }

 private:
  void report(Kind kind) {
    found_ |= kind;
    fresh_ |= kind;
  }

  unsigned found_ = 0;
  std::atomic<unsigned> fresh_ = 0;
  unsigned evidence_ = 0;  // of kSameObservation
  size_t breaks_ = 0;      // steps in a row that did not follow, though no flag said so
};

}  // namespace fastframes
