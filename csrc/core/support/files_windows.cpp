#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "support/files.hpp"

namespace fastframes {
namespace {

std::wstring wide(const std::string& utf8) {
  std::wstring result(utf8.size(), L'\0');
  const int size = static_cast<int>(utf8.size());
  const int length = MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, result.data(), size);
  result.resize(static_cast<size_t>(length));
  return result;
}

}  // namespace

size_t read_file_at(int descriptor, uint64_t offset, std::span<Byte> bytes) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  size_t done = 0;
  int count = _lseeki64(descriptor, static_cast<std::int64_t>(offset), SEEK_SET) < 0 ? -1 : 1;
  while (count > 0 && done < bytes.size()) {
    count = _read(descriptor, &bytes[done],
                  static_cast<unsigned>(std::min(bytes.size() - done, kMostAtOnce)));
    if (count > 0) done += static_cast<size_t>(count);
  }
  if (count < 0) throw_system_error("cannot read a file");
  return done;
}

uint64_t file_size(int descriptor) {
  return descriptor < 0
             ? 0
             : static_cast<uint64_t>(std::max<std::int64_t>(_filelengthi64(descriptor), 0));
}

// A file that is open for writing cannot be deleted.
bool file_has_name(int) { return true; }

bool cut_file(int descriptor, uint64_t size) { return make_file_mappable(descriptor, size); }

int open_temporary_file(const std::string& folder) {
  constexpr int kFlags = _O_CREAT | _O_EXCL | _O_RDWR | _O_BINARY | _O_NOINHERIT | _O_TEMPORARY;
  static std::atomic<uint64_t> next_number = 0;
  const std::string stem = folder + "\\.fastframes-" + std::to_string(GetCurrentProcessId()) + "-";
  for (;;) {
    const std::wstring path = wide(stem + std::to_string(next_number++));
    const int descriptor = _wopen(path.c_str(), kFlags, _S_IREAD | _S_IWRITE);
    if (descriptor >= 0 || errno != EEXIST) return descriptor;
  }
}

int duplicate_file(int descriptor) { return _dup(descriptor); }

void close_file(int descriptor) { _close(descriptor); }

bool write_file_at(int descriptor, uint64_t offset, std::span<const Byte> bytes) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  if (_lseeki64(descriptor, static_cast<std::int64_t>(offset), SEEK_SET) < 0) return false;
  while (!bytes.empty()) {
    const auto wanted = static_cast<unsigned>(std::min(bytes.size(), kMostAtOnce));
    const int count = _write(descriptor, bytes.data(), wanted);
    if (count <= 0) return false;
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

// Not _chsize_s, which writes all the zeros.
bool make_file_mappable(int descriptor, uint64_t size) {
  if (_lseeki64(descriptor, static_cast<std::int64_t>(size), SEEK_SET) < 0) return false;
  if (SetEndOfFile(reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)))) return true;
  errno = GetLastError() == ERROR_DISK_FULL ? ENOSPC : EIO;
  return false;
}

}  // namespace fastframes
