#pragma once

#include "replay/store.hpp"

namespace fastframes {

struct Horizon {
  size_t n_step = 1;
  double gamma = 1;
};

// Writes the transitions of `ids`, each held or else kNoId for a row of zeros, to all of `outputs`
// but the weights. Decoding is spread over the store's threads.
void gather(const Store& store, std::span<const Id> ids, Horizon horizon, const Outputs& outputs);

// How to decode `reads` observations of every field.
struct DecodePlan {
  DecodePlan(const Config& config, size_t reads);

  size_t threads;
  bool bypass_cache;
};

}  // namespace fastframes
