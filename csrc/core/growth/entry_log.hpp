#pragma once

#include "growth/entries.hpp"

namespace fastframes {

// The end of a file that this process alone appends to. Not thread safe. Writing throws
// std::system_error, and `rewind` must follow that.
class EntryLog {
 public:
  // It borrows the descriptor until `close`, and drops whatever lies after the last entry.
  EntryLog(int descriptor, std::string path, const Published& published);

  const Published& published() const { return published_; }
  // Where the next bytes go, or 0 if no entry is open.
  uint64_t cursor() const { return cursor_; }

  // Returns where they start.
  uint64_t append_frames(std::span<const Byte> bytes);
  // `write` puts its content.
  PiecePlace append_piece(const std::function<void(BlockWriter&)>& write);
  // `fields` describes the runs' steps. `metadata` is JSON, or empty.
  void publish(std::span<const PieceRun> runs, const std::string& fields,
               const std::string& metadata);
  // Drops what came after this cursor, but nothing that is published.
  void rewind(uint64_t cursor) noexcept;
  void close() noexcept { descriptor_ = -1; }

 private:
  uint64_t append(std::span<const Byte> bytes);
  PiecePlace append_blocks(const Format& format, const std::function<void(BlockWriter&)>& write);
  void write_at(uint64_t offset, std::span<const Byte> bytes) const;
  void write_header(EntryHeader header, bool with_padding) const;

  int descriptor_;
  const std::string path_;
  Published published_;
  uint64_t cursor_ = 0;
  uint64_t pieces_from_ = 0;  // Only pieces lie from here to the cursor.
  uint64_t junk_end_ = 0;     // of bytes that could not be cut off
  ByteVector blocks_;
};

}  // namespace fastframes
