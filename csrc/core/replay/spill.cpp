#include "replay/spill.hpp"

#include <cerrno>
#include <stdexcept>

#include "support/thread_pool.hpp"

#ifndef _WIN32
#include <fcntl.h>
#include <unistd.h>
#endif

namespace fastframes {

#ifndef _WIN32
namespace {

int open_unnamed(const std::string& folder) {
#ifdef O_TMPFILE
  const int unnamed = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (unnamed >= 0) return unnamed;
#endif
  std::string path = folder + "/.fastframes-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw_system_error("cannot make a file in the spill folder '" + folder + "'");
  unlink(path.c_str());
  return descriptor;
}

}  // namespace

Spill::Spill(SpillTarget target) : target_(std::move(target)), forks_(fork_count()) {
  if (target_.descriptor < 0) return;
  descriptor_ = fcntl(target_.descriptor, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0) throw_system_error("cannot write frames");
}

Spill::~Spill() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Spill::open_window(size_t size) {
  constexpr uint64_t kLargestPage = 64 << 10;
  window_.reset();
  if (target_.descriptor < 0) {
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
    descriptor_ = open_unnamed(target_.folder);
    end_ = 0;
  }
  const uint64_t before = end_ % kLargestPage;
  window_ = std::make_shared<MappedFile>(descriptor_, end_ - before, before + size);
  forks_ = fork_count();
}

// Not through the mapping, where a full disk would be a crash.
void Spill::write_at(uint64_t offset, std::span<const Byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      const bool has_folder = target_.descriptor < 0;
      throw_system_error("cannot write frames" +
                         (has_folder ? " to the spill folder '" + target_.folder + "'" : ""));
    }
    offset += static_cast<uint64_t>(count);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}
#else
Spill::Spill(SpillTarget target) : target_(std::move(target)) {
  throw std::invalid_argument("fastframes cannot map files on Windows");
}
Spill::~Spill() = default;
void Spill::open_window(size_t) {}
void Spill::write_at(uint64_t, std::span<const Byte>) const {}
#endif

std::shared_ptr<const Extent> Spill::write(const TrackView& track, size_t total) {
  // The oldest file is partly evicted, so each is a small part of the whole.
  constexpr size_t kSmallest = size_t{1} << 20, kLargest = size_t{1} << 30, kFiles = 64;
  constexpr Byte kZeros[kPadding] = {};
  const size_t padded = track.data.size() + kPadding;
  if (!window_ || end_ + padded > window_->end() || forks_ != fork_count()) {
    open_window(std::max(padded, std::clamp(total / kFiles, kSmallest, kLargest)));
  }
  const auto extent = std::make_shared<Extent>();
  extent->data = window_->at(end_);
  extent->owner = window_;
  extent->file = window_.get();
  extent->offset = end_;
  extent->checksums = checksums_of(track);
  extent->records = count_records(track);
  write_at(end_, track.data);
  write_at(end_ + track.data.size(), kZeros);
  end_ += track.data.size();
  return extent;
}

}  // namespace fastframes
