#pragma once

#include "codec/extent.hpp"

namespace fastframes {

struct SpillTarget {
  std::string folder{};
  int descriptor = -1;  // or else one open file, which will become a buffer file; not on Windows

  bool exists() const { return !folder.empty() || descriptor >= 0; }
};

// Where sealed frames go in place of memory. A folder gets files without names, so the system
// deletes each with its last extent, or with the process. Not thread safe.
class Spill {
 public:
  // Where a buffer file's frames start.
  static constexpr uint64_t kFirstOffset = 32;

  explicit Spill(SpillTarget target);
  Spill(const Spill&) = delete;
  ~Spill();

  // Writes the track's data. `total` is about how much is held, and sets the size of a new file.
  // Throws std::system_error, as when the disk is full.
  std::shared_ptr<const Extent> write(const TrackView& track, size_t total);
  uint64_t end() const { return end_; }

 private:
  [[noreturn]] void throw_write_error() const;
  void open_window(size_t size);
  void write_at(uint64_t offset, std::span<const Byte> bytes) const;

  const SpillTarget target_;
  int descriptor_ = -1;                 // of the file that is being filled
  std::shared_ptr<MappedFile> window_;  // on that file
  uint64_t end_ = kFirstOffset;
  size_t forks_;  // A forked child must not write where its parent will.
};

}  // namespace fastframes
