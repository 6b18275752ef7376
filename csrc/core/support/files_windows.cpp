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
