#pragma once

#include "codec/track.hpp"

namespace fastframes {

// Two stages of loading the cache for the slice of `observation` and the next, some time apart.
void prefetch_slice_index(const TrackView& track, size_t observation);
void prefetch_slice(const TrackView& track, size_t observation);

// Makes `slice` a short track that has the frames of the observations from `first` to `last`, and
// returns where in it they start. It leads to them from the nearest key: if that is a later one,
// through its links in reverse. Records are copied as they are.
size_t cut_slice(const TrackView& track, size_t first, size_t last, Track& slice);

}  // namespace fastframes
