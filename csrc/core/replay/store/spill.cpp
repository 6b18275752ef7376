#include "replay/store/spill.hpp"

#include <algorithm>
#include <utility>

#include "support/files.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {

Spill::Spill(SpillTarget target) : target_(std::move(target)), forks_(fork_count()) {
  if (target_.descriptor < 0) return;
  descriptor_ = duplicate_file(target_.descriptor);
  if (descriptor_ < 0) throw_write_error();
}

Spill::~Spill() {
  if (descriptor_ >= 0) close_file(descriptor_);
}

void Spill::throw_write_error() const {
  const bool has_folder = target_.descriptor < 0;
  throw_system_error("cannot write frames" +
                     (has_folder ? " to the spill folder '" + target_.folder + "'" : ""));
}

void Spill::open_window(size_t size) {
  constexpr uint64_t kLargestPage = 64 << 10;
  window_.reset();
  if (target_.descriptor < 0) {
    if (descriptor_ >= 0) close_file(std::exchange(descriptor_, -1));
    descriptor_ = open_temporary_file(target_.folder);
    if (descriptor_ < 0) {
      throw_system_error("cannot make a file in the spill folder '" + target_.folder + "'");
    }
    end_ = 0;
  }
  if (!make_file_mappable(descriptor_, end_ + size)) throw_write_error();
  const uint64_t before = end_ % kLargestPage;
  window_ = std::make_shared<MappedFile>(descriptor_, end_ - before, before + size);
  forks_ = fork_count();
}

// Not through the mapping, where a full disk would be a crash.
void Spill::write_at(uint64_t offset, std::span<const Byte> bytes) const {
  if (!write_file_at(descriptor_, offset, bytes)) throw_write_error();
}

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
  extent->offset = end_;
  extent->checksums = checksums_of(track);
  extent->records = count_records(track);
  write_at(end_, track.data);
  write_at(end_ + track.data.size(), kZeros);
  end_ += track.data.size();
  return extent;
}

}  // namespace fastframes
