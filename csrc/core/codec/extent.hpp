#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "codec/read_plan.hpp"
#include "support/byte_vector.hpp"
#include "support/input_file.hpp"

namespace fastframes {

// How many of a track's frames have each kind of key or, having none, of link.
using RecordCounts = std::array<uint32_t, kTagCount>;

// From `start` on, a track's data lies at `offset` in its file.
struct Part {
  uint32_t start;
  uint64_t offset;
};

// Calls `visit(start, size, offset)` for each part of the bytes from `first` to `end` of some data,
// whose first part lies at `offset`.
template <class Visit>
void each_part(uint64_t offset, std::span<const Part> later, size_t first, size_t end,
               Visit visit) {
  auto next = std::partition_point(later.begin(), later.end(),
                                   [&](const Part& part) { return part.start <= first; });
  for (Part part = next == later.begin() ? Part{0, offset} : next[-1]; first < end;) {
    const size_t stop = next == later.end() ? end : std::min<size_t>(next->start, end);
    visit(first, stop - first, part.offset + (first - part.start));
    first = stop;
    if (next != later.end()) part = *next++;
  }
}

// A track's data that lies apart from its index: in another buffer's memory, in a mapped spill
// file, or in a user's file. Once set up it is thread safe, and many chunks may share it.
//
// A user's file can change at any moment. So its bytes are never used in place: each read copies
// the frames that it needs, and checks that copy.
struct Extent : std::enable_shared_from_this<Extent> {
  // Shorter data stays with its index.
  static constexpr size_t kSmallest = 4096;
  // In a file, each so many bytes have a checksum.
  static constexpr size_t kPieceBytes = 8192;

  const Byte* data = nullptr;
  std::shared_ptr<const void> owner;

  // These are only for data on disk.
  uint64_t offset = 0;
  std::vector<uint32_t> checksums;
  RecordCounts records{};
  bool is_on_disk() const { return !checksums.empty(); }

  // These are only for a user's file. A frame's mark is 0 until its pieces and its records have
  // passed, and then the fingerprint of its bytes, so that later reads need fetch no more than
  // those.
  std::shared_ptr<const InputFile> file;
  std::vector<Part> later_parts;  // if it was written as it grew, between other data
  mutable std::vector<std::atomic<uint32_t>> marks;
  mutable std::atomic<size_t> unmarked = 0;
};

// What keeps a chunk's extents: one or null for each field.
using Extents = std::vector<std::shared_ptr<const Extent>>;

// Whether the track's data must be fetched before it is used.
inline bool is_in_file(const TrackView& track) { return track.extent && track.extent->file; }

// Neither reads a file.
RecordCounts count_records(const TrackView& track);
std::vector<uint32_t> checksums_of(const TrackView& track);

// Of a track that is in a file, after InputFile::guard_copies: a view in which this chain, and
// nothing else, can be read from `memory`. Throws std::invalid_argument, with the file's name,
// unless that is safe and exact.
TrackView fetch_chain(const TrackView& track, const Chain& chain, ByteVector& memory);
// Of any track: a view with all of its data and no extent, in `memory` if it was in a file.
TrackView fetch_all(const TrackView& track, ByteVector& memory);

// Where these bytes of a track's data really lie, as far as they lie in one part.
std::span<const Byte> first_part_of(const TrackView& track, std::span<const Byte> bytes);

// Has the disk start reading these observations of a track with an extent. Unless `is_cold`, it
// assumes that what has been read or written before is still in memory.
void ask_for_extent(const TrackView& track, size_t first, size_t last, bool is_cold);

// Turns a FormatError in reading a track that is in a file into an error that names the file.
[[noreturn]] void blame_file(const TrackView& track, const std::exception& error);

}  // namespace fastframes
