// Names for streams that come from another buffer. They are negative, and so apart from an add's.
#pragma once

#include "replay/store/store.hpp"

namespace fastframes {

// A writer's identity is random, which keeps its streams apart from another's.
inline Id stream_of_writer(uint64_t identity, Id stream) {
  return static_cast<Id>((static_cast<uint64_t>(stream) + identity) | uint64_t{1} << 63);
}

Id unused_stream(const Store& store, Random& random);

// Gives a name of its own to each stream of the packet that would cut into an episode of `store`.
void keep_apart(const Store& store, Packet& packet);

}  // namespace fastframes
