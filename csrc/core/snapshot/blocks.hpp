// A file or a message as a versioned run of checksummed blocks. docs/file-format.md has the layout.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "support/byte_vector.hpp"

namespace fastframes {

struct Format {
  Byte letters[2];   // in its magic number
  uint32_t version;  // the one written; all before it are read
  const char* name;
};

inline constexpr Format kBufferFormat{{'R', 'B'}, 4, "replay buffer"};
// From this version on, entries may follow a buffer: see growth/entries.hpp.
constexpr uint32_t kFirstGrowingVersion = 4;

class BlockWriter {
 public:
  using Sink = std::function<void(const Byte* data, size_t size)>;

  explicit BlockWriter(Sink sink, const Format& format = kBufferFormat);

  void write(const void* data, size_t size) {
    if (size > room()) return write_across(static_cast<const Byte*>(data), size);
    copy_value(block_.data() + used_, static_cast<const Byte*>(data), size);
    used_ += size;
  }
  template <class T>
  void put(T value) {
    write(&value, sizeof value);
  }
  void put_text(const std::string& text);

  // Call first, if at all: says that the blocks start only at `end`, after a buffer's frames.
  void announce_frames(uint64_t end);

  // Without this, the file reads as cut short. Returns a checksum of all of it.
  uint32_t finish();

 private:
  size_t room() const { return block_.size() - used_; }
  void write_across(const Byte* data, size_t size);
  void flush();

  Sink sink_;
  ByteVector block_;
  size_t used_;
  uint32_t crc_ = 0;
};

// Hands out no byte before its block's checksum has passed. Throws FormatError.
class BlockReader {
 public:
  // Returns how many bytes it read: fewer than `size` only at the end.
  using Origin = std::function<size_t(uint64_t offset, Byte* data, size_t size)>;

  BlockReader(Origin origin, uint64_t file_size, const Format& format = kBufferFormat);
  // Over memory, which must outlive it.
  BlockReader(std::span<const Byte> bytes, const Format& format);

  // Says that these bytes lie at `offset` in a file, after frames that `frames` reads.
  void lie_in_file(uint64_t offset, Origin frames) {
    base_ = frames_end_ = offset;
    frames_ = std::move(frames);
  }

  uint32_t version() const { return version_; }

  void read(void* data, size_t size) {
    if (size > size_ - used_) return read_across(static_cast<Byte*>(data), size);
    copy_value(static_cast<Byte*>(data), block_.data() + used_, size);
    used_ += size;
  }
  template <class T>
  T get() {
    T value;
    read(&value, sizeof value);
    return value;
  }
  bool get_bool();
  std::string get_text();

  uint64_t size() const { return position_ + unread_; }
  uint64_t bytes_left() const { return unread_ + size_ - used_; }

  // Where in the file the next byte is or, if its block has none left, the next block's header.
  uint64_t offset() const { return base_ + position_ - left_in_block(); }
  uint32_t left_in_block() const { return static_cast<uint32_t>(size_ - used_); }

  // Where in a buffer file its frames end, once something has been read. No checksum of a block
  // covers them.
  uint64_t frames_end() const { return frames_end_; }
  void read_frames(uint64_t offset, Byte* data, size_t size);

  // Checks a declared count against the bytes left, before anything is allocated for it.
  size_t expect(uint64_t count, size_t item_size) const;

  // Checks that the file ends here, and returns a checksum of all of it. With `may_grow`, entries
  // may follow in a file that is new enough, from `offset()` on.
  uint32_t finish(bool may_grow = false);

 private:
  void fetch(Byte* data, size_t size);
  void read_across(Byte* data, size_t size);
  void next_block();
  void skip_frames(const Byte* header);

  Origin origin_, frames_;
  uint64_t base_ = 0, position_ = 0, unread_;
  uint64_t frames_end_ = 0;
  bool may_have_frames_ = false;
  ByteVector block_;
  size_t size_ = 0, used_ = 0;
  uint32_t version_ = 0;
  uint32_t crc_ = 0;
};

}  // namespace fastframes
