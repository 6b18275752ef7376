#include "codec/extent.hpp"

#include "codec/fingerprint.hpp"
#include "records/kinds.hpp"

namespace fastframes {
namespace {

struct Range {
  size_t first, end;

  size_t size() const { return end - first; }
};

Range records_of(const Chain& chain) { return {chain.first_record(), chain.end_of_records()}; }

// Records can be validated only from the key before them on.
Range from_key(const TrackView& track, Range frames) {
  return {track.plain ? frames.first : track.key_at_or_before(frames.first), frames.end};
}

Range bytes_of(const TrackView& track, Range frames) {
  return {track.bytes_of(frames.first), track.bytes_of(frames.end)};
}

// The bytes of the whole pieces that these frames lie in.
Range pieces_of(const TrackView& track, Range frames) {
  constexpr size_t kPiece = Extent::kPieceBytes;
  const auto [first, end] = bytes_of(track, frames);
  return {first / kPiece * kPiece,
          std::min((end + kPiece - 1) / kPiece * kPiece, track.data.size())};
}

uint32_t checksum_of_piece(const TrackView& track, size_t offset) {
  const size_t size = std::min(Extent::kPieceBytes, track.data.size() - offset);
  return kernels().crc32c(0, track.data.data() + offset, size);
}

uint32_t mark_of(const TrackView& track, size_t frame) {
  const Range bytes = bytes_of(track, {frame, frame + 1});
  return fingerprint({track.data.data() + bytes.first, bytes.size()});
}

bool are_marked(const Extent& extent, Range frames) {
  for (size_t i = frames.first; i < frames.end && extent.unmarked != 0; ++i) {
    if (extent.marks[i] == 0) return false;
  }
  return true;
}

// Calls `visit(start, mapped bytes)` for each part.
template <class Visit>
void each_mapped(const TrackView& track, Range bytes, Visit visit) {
  const Extent& extent = *track.extent;
  if (extent.later_parts.empty())
    return visit(bytes.first, track.data.subspan(bytes.first, bytes.size()));
  each_part(extent.offset, extent.later_parts, bytes.first, bytes.end,
            [&](size_t start, size_t size, uint64_t offset) {
              visit(start, std::span(extent.file->mapping().at(offset), size));
            });
}

void ask_for(const TrackView& track, Range bytes) {
  each_mapped(track, bytes, [](size_t, std::span<const Byte> part) { MappedFile::ask_for(part); });
}

// The view's data starts where it would if all of it were there, so the index serves as it is.
TrackView copy_bytes(const TrackView& track, Range bytes, ByteVector& memory) {
  const Extent& extent = *track.extent;
  Byte* copy = memory.scratch(bytes.size());
  each_mapped(track, bytes, [&](size_t start, std::span<const Byte> part) {
    extent.file->copy(part, copy + (start - bytes.first));
  });
  TrackView view = track;
  view.data = {reinterpret_cast<const Byte*>(reinterpret_cast<std::uintptr_t>(copy) - bytes.first),
               track.data.size()};
  view.extent = nullptr;
  return view;
}

TrackView fetch_marked(const TrackView& track, Range frames, ByteVector& memory) {
  const Extent& extent = *track.extent;
  const TrackView view = copy_bytes(track, bytes_of(track, frames), memory);
  for (size_t i = frames.first; i < frames.end; ++i) {
    if (mark_of(view, i) != extent.marks[i]) extent.file->refuse_changed();
  }
  return view;
}

TrackView fetch_and_mark(const TrackView& track, Range frames, ByteVector& memory) {
  const Extent& extent = *track.extent;
  const Range pieces = pieces_of(track, frames);
  const TrackView view = copy_bytes(track, pieces, memory);
  try {
    for (size_t at = pieces.first; at < pieces.end; at += Extent::kPieceBytes) {
      expect_intact(checksum_of_piece(view, at) == extent.checksums[at / Extent::kPieceBytes],
                    "some frames fail their checksum, or have changed since it was opened");
    }
    view.validate_records(frames.first, frames.end);
  } catch (const FormatError& error) {
    blame_file(track, error);
  }
  for (size_t i = frames.first; i < frames.end; ++i) {
    if (extent.marks[i] == 0 && extent.marks[i].exchange(mark_of(view, i)) == 0) --extent.unmarked;
  }
  return view;
}

TrackView fetch(const TrackView& track, Range frames, ByteVector& memory) {
  return are_marked(*track.extent, frames) ? fetch_marked(track, frames, memory)
                                           : fetch_and_mark(track, from_key(track, frames), memory);
}

}  // namespace

// It reads only the keys' tags, since those decide the family of the links.
RecordCounts count_records(const TrackView& track) {
  if (track.extent && track.extent->is_on_disk()) return track.extent->records;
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
  if (track.extent && track.extent->is_on_disk()) return track.extent->checksums;
  std::vector<uint32_t> checksums;
  for (size_t at = 0; at < track.data.size(); at += Extent::kPieceBytes) {
    checksums.push_back(checksum_of_piece(track, at));
  }
  return checksums;
}

TrackView fetch_chain(const TrackView& track, const Chain& chain, ByteVector& memory) {
  return fetch(track, records_of(chain), memory);
}

TrackView fetch_all(const TrackView& track, ByteVector& memory) {
  if (track.extent && track.extent->is_on_disk()) ask_for(track, {0, track.data.size()});
  if (is_in_file(track)) {
    InputFile::guard_copies();
    return fetch(track, {0, track.extent->marks.size()}, memory);
  }
  TrackView view = track;
  view.extent = nullptr;
  return view;
}

std::span<const Byte> first_part_of(const TrackView& track, std::span<const Byte> bytes) {
  const auto first = static_cast<size_t>(bytes.data() - track.data.data());
  each_mapped(track, {first, first + bytes.size()}, [&](size_t start, std::span<const Byte> part) {
    if (start == first) bytes = part;
  });
  return bytes;
}

void ask_for_extent(const TrackView& track, size_t first, size_t last, bool is_cold) {
  const Extent& extent = *track.extent;
  if (!extent.is_on_disk() || (!is_cold && extent.unmarked == 0)) return;
  each_chain(track, first, last, [&](const Chain& chain) {
    const Range frames = records_of(chain);
    const bool is_marked = are_marked(extent, frames);
    if (is_marked && !is_cold) return;
    const Range bytes =
        is_marked ? bytes_of(track, frames) : pieces_of(track, from_key(track, frames));
    ask_for(track, bytes);
  });
}

void blame_file(const TrackView& track, const std::exception& error) {
  const std::string cause = error.what(), damaged = "is damaged: ";
  throw std::invalid_argument("the file '" + track.extent->file->path() + "' " +
                              (cause.starts_with(damaged) ? cause : damaged + cause));
}

}  // namespace fastframes
