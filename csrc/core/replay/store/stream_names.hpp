// Names for streams that come from another buffer. They are negative, and so apart from an add's.
#pragma once

#include "replay/store/store.hpp"

namespace fastframes {

Id unused_stream(const Store& store, Random& random);

// Gives a name of its own to each stream of the packet that would cut into an episode of `store`.
void keep_apart(const Store& store, Packet& packet);

}  // namespace fastframes
