#pragma once

#include <span>

#include "support/bytes.hpp"

namespace fastframes {

// Part of a file, mapped for reading. It needs no open descriptor, and is thread safe. Read it in
// place only if nobody else can change the file: see InputFile.
class MappedFile {
 public:
#ifdef _WIN32
  static constexpr bool kMayPassTheEnd = false;
#else
  static constexpr bool kMayPassTheEnd = true;
#endif

  // `offset` is a multiple of 64 KiB. After `make_file_mappable`, part of the range may be still to
  // be written.
  MappedFile(int descriptor, uint64_t offset, size_t size);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  const Byte* at(uint64_t offset) const { return data_ + (offset - offset_); }
  uint64_t end() const { return offset_ + size_; }

  // Has the kernel start reading these bytes of any mapped file, and does not wait.
  static void ask_for(std::span<const Byte> bytes);
  // Whether this process has had to read from a disk in the time of the last few calls.
  static bool disk_was_read_lately();

 private:
  const Byte* data_ = nullptr;
  uint64_t offset_;
  size_t size_;
};

}  // namespace fastframes
