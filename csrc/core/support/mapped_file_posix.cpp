#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "support/files.hpp"
#include "support/mapped_file.hpp"

namespace fastframes {

MappedFile::MappedFile(int descriptor, uint64_t offset, size_t size)
    : offset_(offset), size_(size) {
  void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset));
  if (data == MAP_FAILED) throw_system_error("cannot map a file");
  // Reads say what they will need, so the kernel's own guesses would only waste the disk's time.
  madvise(data, size, MADV_RANDOM);
  data_ = static_cast<const Byte*>(data);
}

MappedFile::~MappedFile() { munmap(const_cast<Byte*>(data_), size_); }

void MappedFile::ask_for(std::span<const Byte> bytes) {
  constexpr size_t kMostAtOnce = size_t{128} << 10;  // Linux may ignore the rest of a larger call.
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto first = reinterpret_cast<std::uintptr_t>(bytes.data()), end = first + bytes.size();
  for (auto at = first / page * page; at < end; at += kMostAtOnce) {
    madvise(reinterpret_cast<void*>(at), std::min<size_t>(end - at, kMostAtOnce), MADV_WILLNEED);
  }
}

bool MappedFile::disk_was_read_lately() {
  constexpr long kCalls = 4;
  static std::atomic<long> reads_seen = 0, calls_since = 0;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const long reads = usage.ru_inblock + usage.ru_majflt;
  if (reads_seen.exchange(reads) != reads) calls_since = 0;
  return calls_since++ < kCalls;
}

}  // namespace fastframes
