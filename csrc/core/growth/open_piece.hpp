#pragma once

#include <map>

#include "growth/entry_log.hpp"
#include "snapshot/track_io.hpp"

namespace fastframes {

// The piece that a stream is filling: its rows, and how much of its chunk is in the file already.
// Frames are written as they come, since writing a whole chunk at once would hold up one add.
class OpenPiece {
 public:
  uint32_t steps() const { return steps_; }

  void add_row(RowFlags flags, std::span<const Byte> columns);
  // For the next row. A text that it has already is not copied.
  void add_text(Id code, const std::string& text);

  // Writes the tracks' new bytes, if there are enough of them.
  void write_some(EntryLog& log, std::span<const TrackView> tracks);
  // Writes all the rest, and then the piece.
  PiecePlace finish(EntryLog& log, std::span<const TrackView> tracks, const PiecePlace& previous);
  bool has_written(size_t field) const {
    return field < tracks_.size() && tracks_[field].size != 0;
  }

  // Each add ends with one of these.
  void commit() noexcept;
  void roll_back() noexcept;

 private:
  struct Written {
    size_t size = 0, committed = 0;
    DataPlace place{};
  };
  struct Text {
    std::string text;
    uint32_t row;
  };

  static void write(EntryLog& log, const TrackView& track, size_t end, Written& written);

  ByteVector rows_;
  uint32_t steps_ = 0, committed_steps_ = 0;
  size_t committed_bytes_ = 0;
  std::vector<Written> tracks_;
  std::map<Id, Text> texts_;
};

}  // namespace fastframes
