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
  std::vector<Part> later_parts{};

  // Says where the data lies from `start` on.
  void add_part(size_t start, uint64_t at) {
    const Part last = later_parts.empty() ? Part{0, offset} : later_parts.back();
    if (start == 0) offset = at;
    if (start != 0 && at != last.offset + (start - last.start)) {
      later_parts.push_back({static_cast<uint32_t>(start), at});
    }
  }
};

// A row's flags, and the discount that may follow them.
struct RowFlags {
  Byte flags;
  float discount;
};

void put_flags(BlockWriter& out, const Rows& rows, Id id);
RowFlags get_flags(BlockReader& in);

// Reads one value into a row's stored bytes. If that stays in `file`, they get its place there.
void get_column(BlockReader& in, const Columns::Column& column, const InputFile* file, Byte* stored,
                ByteVector& memory);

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
