#include "codec/extent.hpp"

#include "records/kinds.hpp"

namespace fastframes {
namespace {

struct FrameRange {
  size_t first, end;
};

// All that a reader may touch: from the key before to, if it is nearer, the key after.
FrameRange frames_read(const TrackView& track, size_t first, size_t last) {
  const size_t begin = track.start(first), end = track.frame_count(last + 1);
  if (track.plain) return {begin, end};
  return {track.key_at_or_before(begin), std::max(end, track.nearest_key(end - 1) + 1)};
}

FrameRange not_passed(const Extent& extent, FrameRange frames) {
  if (extent.frames_to_pass == 0) return {frames.end, frames.end};
  while (frames.first < frames.end && extent.passed[frames.first]) ++frames.first;
  while (frames.first < frames.end && extent.passed[frames.end - 1]) --frames.end;
  return frames;
}

// The whole pieces that these frames lie in.
std::span<const Byte> pieces_of(const TrackView& track, FrameRange frames) {
  constexpr size_t kPiece = Extent::kPieceBytes;
  const size_t begin = track.bytes_of(frames.first) / kPiece * kPiece;
  const size_t end = (track.bytes_of(frames.end) + kPiece - 1) / kPiece * kPiece;
  return track.data.subspan(begin, std::min(end, track.data.size()) - begin);
}

uint32_t checksum_of_piece(const TrackView& track, size_t offset) {
  const size_t size = std::min(Extent::kPieceBytes, track.data.size() - offset);
  return kernels().crc32c(0, track.data.data() + offset, size);
}

void check_frames(const TrackView& track, FrameRange wanted) {
  const Extent& extent = *track.extent;
  const FrameRange frames = not_passed(extent, wanted);
  if (frames.first == frames.end) return;
  try {
    const std::span<const Byte> pieces = pieces_of(track, frames);
    const auto begin = static_cast<size_t>(pieces.data() - track.data.data());
    for (size_t at = begin; at < begin + pieces.size(); at += Extent::kPieceBytes) {
      expect_intact(checksum_of_piece(track, at) == extent.checksums[at / Extent::kPieceBytes],
                    "some frames fail their checksum");
    }
    track.validate_records(frames.first, frames.end);
  } catch (const FormatError& error) {
    blame_file(track, error);
  }
  for (size_t i = frames.first; i < frames.end; ++i) {
    if (!extent.passed[i].exchange(true)) --extent.frames_to_pass;
  }
}

}  // namespace

// It reads only the keys' tags, since those decide the family of the links.
RecordCounts count_records(const TrackView& track) {
  if (track.extent && track.extent->file) return track.extent->records;
  RecordCounts counts{};
  const auto count = [&](Tag tag, size_t frames) {
    counts[static_cast<size_t>(tag)] += static_cast<uint32_t>(frames);
  };
  for (size_t key = 0, next; key < track.index.size(); key = next) {
    next = key + 1;
    while (next < track.index.size() && !track.has_key(next)) ++next;
    const Tag tag = track.key(key).tag;
    count(tag, 1);
    count(family_of(tag) == Family::kPredicted ? Tag::kPredictedLink : Tag::kDelta, next - key - 1);
  }
  return counts;
}

std::vector<uint32_t> checksums_of(const TrackView& track) {
  if (track.extent && track.extent->file) return track.extent->checksums;
  std::vector<uint32_t> checksums;
  for (size_t at = 0; at < track.data.size(); at += Extent::kPieceBytes) {
    checksums.push_back(checksum_of_piece(track, at));
  }
  return checksums;
}

void check_extent(const TrackView& track, size_t first, size_t last) {
  if (track.extent->frames_to_pass != 0) check_frames(track, frames_read(track, first, last));
}

void ask_for_extent(const TrackView& track, size_t first, size_t last, bool even_if_passed) {
  if (!track.extent->file || (!even_if_passed && track.extent->frames_to_pass == 0)) return;
  FrameRange frames = frames_read(track, first, last);
  if (!even_if_passed) frames = not_passed(*track.extent, frames);
  if (frames.first != frames.end) MappedFile::ask_for(pieces_of(track, frames));
}

void check_all_data(const TrackView& track) {
  if (!track.extent || !track.extent->file) return;
  track.extent->file->require_unchanged();
  MappedFile::ask_for(track.data);
  check_frames(track, {0, track.extent->passed.size()});
}

void blame_file(const TrackView& track, const std::exception& error) {
  const MappedFile* file = track.extent->file;
  if (!file || file->path().empty()) throw FormatError(error.what());
  const std::string cause = error.what(), damaged = "is damaged: ";
  throw std::invalid_argument("the file '" + file->path() + "' " +
                              (cause.starts_with(damaged) ? cause : damaged + cause));
}

}  // namespace fastframes
