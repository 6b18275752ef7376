#include <io.h>
#include <windows.h>

#include "support/files.hpp"
#include "support/mapped_file.hpp"

namespace fastframes {
namespace {

[[noreturn]] void throw_mapping_error(DWORD cause) {
  errno = cause == ERROR_NOT_ENOUGH_MEMORY ? ENOMEM : EIO;
  throw_system_error("cannot map a file (Windows error " + std::to_string(cause) + ")");
}

}  // namespace

MappedFile::MappedFile(int descriptor, uint64_t offset, size_t size)
    : offset_(offset), size_(size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!mapping) throw_mapping_error(GetLastError());
  const auto high = static_cast<DWORD>(offset >> 32), low = static_cast<DWORD>(offset);
  data_ = static_cast<const Byte*>(MapViewOfFile(mapping, FILE_MAP_READ, high, low, size));
  const DWORD cause = GetLastError();
  CloseHandle(mapping);
  if (!data_) throw_mapping_error(cause);
}

MappedFile::~MappedFile() { UnmapViewOfFile(data_); }

// Pages are read as they are touched.
void MappedFile::ask_for(std::span<const Byte>) {}
bool MappedFile::disk_was_read_lately() { return false; }

}  // namespace fastframes
