#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "support/files.hpp"

namespace fastframes {

size_t read_file_at(int descriptor, uint64_t offset, std::span<Byte> bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count =
        pread(descriptor, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_system_error("cannot read a file");
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

uint64_t file_size(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

bool file_has_name(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) != 0 || status.st_nlink != 0;
}

bool cut_file(int descriptor, uint64_t size) {
  return ftruncate(descriptor, static_cast<off_t>(size)) == 0;
}

int open_temporary_file(const std::string& folder) {
#ifdef O_TMPFILE
  const int unnamed = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (unnamed >= 0) return unnamed;
#endif
  std::string path = folder + "/.fastframes-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

int duplicate_file(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

void close_file(int descriptor) { close(descriptor); }

bool write_file_at(int descriptor, uint64_t offset, std::span<const Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    offset += static_cast<uint64_t>(count);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

bool make_file_mappable(int, uint64_t) { return true; }

}  // namespace fastframes
