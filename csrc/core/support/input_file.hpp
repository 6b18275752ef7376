#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "support/mapped_file.hpp"

namespace fastframes {

// A user's file, which others may change or cut short at any moment. It is mapped, but its bytes
// may only be prefetched, or copied with `copy`. It needs no open descriptor, and is thread safe.
//
// Touching a page that a file has lost raises SIGBUS, which `copy` turns into an error. `pread`
// would need no such guard, but its work in the kernel makes sampling a third slower.
class InputFile {
 public:
  // A dataset keeps smaller values in memory. Checking one at each read would outweigh all else.
  static constexpr size_t kSmallestLeft = 256;

  InputFile(int descriptor, size_t size, std::string path);

  const std::string& path() const { return path_; }
  const MappedFile& mapping() const { return mapping_; }

  // Call in each thread before a batch of copies: other code may have taken over SIGBUS since.
  static void guard_copies();
  // Throws std::invalid_argument if the file has lost some of these bytes.
  void copy(std::span<const Byte> mapped, Byte* to) const {
    if (!try_copy(mapped, to)) refuse_changed("cut short, or its disk has failed,");
  }
  [[noreturn]] void refuse_changed(const char* how = "changed") const {
    throw std::invalid_argument("the file '" + path_ + "' has been " + how +
                                " since it was opened: open it again");
  }

 private:
  static bool try_copy(std::span<const Byte> mapped, Byte* to);

  std::string path_;
  MappedFile mapping_;
};

}  // namespace fastframes
