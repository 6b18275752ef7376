#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "codec/track_view.hpp"
#include "support/mapped_file.hpp"

namespace fastframes {

// How many of a track's frames have each kind of key or, having none, of link.
using RecordCounts = std::array<uint32_t, kTagCount>;

// A track's data that lies apart from its index: in a mapped file, or in another buffer's memory.
// Once set up it is thread safe, and many chunks may share it.
//
// What comes from a user's file is checked a few frames at a time, just before they are first read.
// A random read from a cold disk thus fetches little more than the frames that it wants.
struct Extent : std::enable_shared_from_this<Extent> {
  // Shorter data stays with its index.
  static constexpr size_t kSmallest = 4096;
  // Each so many bytes have a checksum.
  static constexpr size_t kPieceBytes = 8192;

  const Byte* data = nullptr;
  std::shared_ptr<const void> owner;

  // These are only for data in a file.
  const MappedFile* file = nullptr;
  uint64_t offset = 0;
  std::vector<uint32_t> checksums;
  RecordCounts records{};

  // Only for data from outside: for each frame, whether it has passed.
  mutable std::vector<std::atomic<bool>> passed;
  mutable std::atomic<size_t> frames_to_pass = 0;
};

// What keeps a chunk's extents: one or null for each field.
using Extents = std::vector<std::shared_ptr<const Extent>>;

// Neither reads a file.
RecordCounts count_records(const TrackView& track);
std::vector<uint32_t> checksums_of(const TrackView& track);

// These are of a track with an extent, and of a read of its observations from `first` to `last`.
// The first throws std::invalid_argument, with the file's name, unless that read is safe and exact.
void check_extent(const TrackView& track, size_t first, size_t last);
// Unless `even_if_passed`, it assumes that what has been read before is still in memory.
void ask_for_extent(const TrackView& track, size_t first, size_t last, bool even_if_passed);

// Call before using all of any track's data.
void check_all_data(const TrackView& track);

// Turns a FormatError in reading a track's extent into an error that names the file.
[[noreturn]] void blame_file(const TrackView& track, const std::exception& error);

}  // namespace fastframes
