#pragma once

#include "codec/track.hpp"

namespace fastframes {

// The first frame of the shortest slice that decodes `observation` without the rest of the track.
size_t slice_start(const Track& track, size_t observation);

// Two stages of loading the cache for the slice of `observation` and the next, some time apart.
void prefetch_slice_index(const Track& track, size_t observation);
void prefetch_slice(const Track& track, size_t observation);

// Makes `slice` a track of the frames from `first`, a slice's start, to the last of `observation`.
// Records are copied as they are. Observation i of the slice starts at frame `first + i`.
void cut_slice(const Track& track, size_t first, size_t observation, Track& slice);

}  // namespace fastframes
