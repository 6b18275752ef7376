#pragma once

#include "replay/decode/decoding.hpp"
#include "replay/store/store.hpp"

namespace fastframes {

struct Horizon {
  size_t n_step = 1;
  double gamma = 1;
};

// Reads the transitions of `ids`, each held or else kNoId for a row of zeros. It writes all that
// the request asks for but, if it is deferred, the frames. Those it returns.
Decoding gather(const Content& content, std::span<const Id> ids, Horizon horizon,
                const Request& request, std::span<const float> weights = {});

}  // namespace fastframes
