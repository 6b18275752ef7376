#pragma once

#include <stdexcept>
#include <string>

namespace fastframes {

// Stored bytes are not what a writer produces. The message continues "the file ..." or "the packet
// ...".
struct FormatError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// The bytes are whole, but of a newer version or of other fields. Nothing is to be mended.
struct Unsuited : FormatError {
  using FormatError::FormatError;
};

struct MissingId : std::out_of_range {
  using std::out_of_range::out_of_range;
};

[[noreturn]] inline void refuse_damaged(const char* what) {
  throw FormatError(std::string("is damaged: ") + what);
}

inline void expect_intact(bool condition, const char* what) {
  if (!condition) [[unlikely]]
    refuse_damaged(what);
}

}  // namespace fastframes
