#include "support/input_file.hpp"

namespace fastframes {

InputFile::InputFile(int descriptor, size_t size, std::string path)
    : path_(std::move(path)), mapping_(descriptor, 0, size) {}

// Windows lets no one cut a file short while it is mapped.
void InputFile::guard_copies() {}

bool InputFile::try_copy(std::span<const Byte> mapped, Byte* to) {
  copy_value(to, mapped.data(), mapped.size());
  return true;
}

}  // namespace fastframes
