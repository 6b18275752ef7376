#pragma once

#include <memory>
#include <span>
#include <string>

#include "support/bytes.hpp"

namespace fastframes {

// Part of a file, mapped for reading. It needs no open descriptor, and is thread safe.
class MappedFile {
 public:
  // `offset` is a multiple of 64 KiB. After `make_file_mappable`, part of the range may be still to
  // be written. Others can change a file that has a `path`; ours have none.
  MappedFile(int descriptor, uint64_t offset, size_t size, std::string path = "");
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  const Byte* at(uint64_t offset) const { return data_ + (offset - offset_); }
  uint64_t end() const { return offset_ + size_; }
  const std::string& path() const { return path_; }

  // Throws if the file has been written to or cut short. A file that another has replaced is as it
  // was, and lives on for as long as it is mapped.
  void require_unchanged() const;

  // Has the kernel start reading these bytes of any mapped file, and does not wait.
  static void ask_for(std::span<const Byte> bytes);
  // Whether this process has had to read from a disk in the time of the last few calls.
  static bool disk_was_read_lately();

 private:
  const Byte* data_ = nullptr;
  uint64_t offset_;
  size_t size_;
  std::string path_;
#ifdef _WIN32
  std::shared_ptr<void> keeps_writers_out_;  // a handle of the file
#else
  struct Identity {
    uint64_t device, inode, size;
    std::int64_t changed;
  } identity_{};
#endif
};

}  // namespace fastframes
