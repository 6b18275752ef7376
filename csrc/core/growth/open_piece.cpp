#include "growth/open_piece.hpp"

namespace fastframes {

void OpenPiece::add_row(RowFlags row, std::span<const Byte> columns) {
  const bool is_discounted = row.discount != 1;
  *rows_.extend(1) = static_cast<Byte>(row.flags | (is_discounted ? Row::kDiscounted : 0));
  if (is_discounted) store(rows_.extend(sizeof(float)), row.discount);
  rows_.append(columns.data(), columns.size());
  ++steps_;
}

void OpenPiece::add_text(Id code, const std::string& text) {
  if (!texts_.contains(code)) texts_.emplace(code, Text{text, steps_});
}

void OpenPiece::write(EntryLog& log, const TrackView& track, size_t end, Written& written) {
  const std::span<const Byte> bytes = track.data.subspan(written.size, end - written.size);
  if (bytes.empty()) return;
  for (size_t at = 0; at < bytes.size(); at += Extent::kPieceBytes) {
    const size_t size = std::min(Extent::kPieceBytes, bytes.size() - at);
    written.place.checksums.push_back(kernels().crc32c(0, &bytes[at], size));
  }
  written.place.add_part(written.size, log.append_frames(bytes));
  written.size = end;
}

// Only whole checksummed pieces are written early. A chunk's first step has to encode two frames,
// so the next four steps share the writing of one.
void OpenPiece::write_some(EntryLog& log, std::span<const TrackView> tracks) {
  constexpr size_t kEnough = size_t{1} << 20, kSmallestPart = size_t{128} << 10;
  size_t waiting = 0;
  for (size_t f = 0; f < tracks.size(); ++f) {
    waiting += tracks[f].data.size() - (tracks_.empty() ? 0 : tracks_[f].size);
  }
  if (waiting < kEnough) return;
  tracks_.resize(tracks.size());
  for (size_t f = 0; f < tracks.size(); ++f) {
    const size_t size = tracks[f].data.size(), frame = size / (steps_ + 1);
    const size_t held_back = frame * (5 - std::min<size_t>(steps_, 5)) / 4;
    const size_t end = (size - held_back) / Extent::kPieceBytes * Extent::kPieceBytes;
    if (end >= tracks_[f].size + kSmallestPart) write(log, tracks[f], end, tracks_[f]);
  }
}

PiecePlace OpenPiece::finish(EntryLog& log, std::span<const TrackView> tracks,
                             const PiecePlace& previous) {
  tracks_.resize(tracks.size());
  for (size_t f = 0; f < tracks.size(); ++f) {
    if (tracks[f].data.size() < Extent::kSmallest) continue;
    write(log, tracks[f], tracks[f].data.size(), tracks_[f]);
    tracks_[f].place.records = count_records(tracks[f]);
  }
  return log.append_piece([&](BlockWriter& out) {
    previous.put(out);
    out.put(steps_);
    out.put<uint64_t>(texts_.size());
    for (const auto& [code, entry] : texts_) out.put_text(entry.text);
    for (size_t f = 0; f < tracks.size(); ++f) {
      put_track(out, tracks[f], has_written(f) ? &tracks_[f].place : nullptr);
    }
    out.write(rows_.data(), rows_.size());
  });
}

void OpenPiece::commit() noexcept {
  committed_steps_ = steps_;
  committed_bytes_ = rows_.size();
  for (Written& track : tracks_) track.committed = track.size;
}

void OpenPiece::roll_back() noexcept {
  steps_ = committed_steps_;
  rows_.truncate(committed_bytes_);
  std::erase_if(texts_, [&](const auto& entry) { return entry.second.row >= steps_; });
  for (Written& track : tracks_) {
    track.size = track.committed;
    track.place.checksums.resize(track.size / Extent::kPieceBytes);
    std::erase_if(track.place.later_parts,
                  [&](const Part& part) { return part.start >= track.size; });
  }
}

}  // namespace fastframes
