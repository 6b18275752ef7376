#include <io.h>
#include <windows.h>

#include "support/files.hpp"
#include "support/input_file.hpp"

namespace fastframes {

InputFile::InputFile(int descriptor, size_t size, std::string path)
    : path_(std::move(path)), mapping_(descriptor, 0, size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  const HANDLE guard = ReOpenFile(file, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, 0);
  if (guard == INVALID_HANDLE_VALUE) {
    errno = GetLastError() == ERROR_SHARING_VIOLATION ? EACCES : EIO;
    throw_system_error("cannot keep writers out of the file '" + path_ + "'");
  }
  keeps_writers_out_ = {guard, CloseHandle};
}

// No one can cut the file short while it is open.
void InputFile::guard_copies() {}

bool InputFile::try_copy(std::span<const Byte> mapped, Byte* to) {
  copy_value(to, mapped.data(), mapped.size());
  return true;
}

}  // namespace fastframes
