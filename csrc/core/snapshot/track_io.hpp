// Layouts and tracks as bytes, the same in files, packets and compressed batches.
#pragma once

#include "codec/layout_finder.hpp"
#include "codec/track.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

void put_layout(BlockWriter& out, StackShape shape);
void put_track(BlockWriter& out, const TrackView& track);

// These throw FormatError. The layout is an index into the finder's.
uint32_t get_layout(BlockReader& in, const LayoutFinder& finder);

// Reads into `track`, whose memory it uses again, and validates it.
void get_track(BlockReader& in, const LayoutFinder& finder, size_t observations, Track& track);

}  // namespace fastframes
