// Flags, layouts and tracks as bytes, the same in files, packets and compressed batches.
#pragma once

#include "codec/extent.hpp"
#include "codec/layout_finder.hpp"
#include "codec/track.hpp"
#include "replay/store/rows.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

// Where among a file's frames a track's data is.
struct DataPlace {
  uint64_t offset;
  std::vector<uint32_t> checksums;
  RecordCounts records;
};

// A row's flags, and the discount that may follow them.
struct RowFlags {
  Byte flags;
  float discount;
};

void put_flags(BlockWriter& out, const Rows& rows, Id id);
RowFlags get_flags(BlockReader& in);

void put_layout(BlockWriter& out, StackShape shape);
// With a `place`, that is written instead of the data.
void put_track(BlockWriter& out, const TrackView& track, const DataPlace* place = nullptr);

// These throw FormatError. The layout is an index into the finder's.
uint32_t get_layout(BlockReader& in, const LayoutFinder& finder);

// Reads into `track`, whose memory it uses again, and validates it.
void get_track(BlockReader& in, const LayoutFinder& finder, size_t observations, Track& track);

// The same, but images among the file's frames stay there, to be checked when they are read.
// `track` then has only the index, and `extent` is set. Returns the whole track.
TrackView get_track_in_file(BlockReader& in, const LayoutFinder& finder, size_t observations,
                            const std::shared_ptr<const InputFile>& file, Track& track,
                            std::shared_ptr<const Extent>& extent);

}  // namespace fastframes
