// The few calls on open files that differ between systems. Each system has a .cpp file of its own.
#pragma once

#include <cerrno>
#include <span>
#include <string>
#include <system_error>

#include "support/bytes.hpp"

namespace fastframes {

// Throws std::system_error for `errno`, with `what` as the start of its message.
[[noreturn]] inline void throw_system_error(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// Returns how many bytes it read: fewer only at the end. Throws std::system_error.
size_t read_file_at(int descriptor, uint64_t offset, std::span<Byte> bytes);
uint64_t file_size(int descriptor);  // 0 if that is not known
bool file_has_name(int descriptor);  // It has none once it is deleted.

// The calls below report a failure by -1 or false, and leave its cause in `errno`.

// A new file in `folder`, which the system deletes once it is neither open nor mapped.
int open_temporary_file(const std::string& folder);
int duplicate_file(int descriptor);
void close_file(int descriptor);
bool write_file_at(int descriptor, uint64_t offset, std::span<const Byte> bytes);
bool cut_file(int descriptor, uint64_t size);
// Lets the file be mapped up to `size` before that much is written. Only Windows needs this.
bool make_file_mappable(int descriptor, uint64_t size);

}  // namespace fastframes
