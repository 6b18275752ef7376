#pragma once

#include <stdexcept>
#include <string>

namespace fastframes {

// Stored bytes are not what a writer produces. The message continues "the file ...".
struct FormatError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct MissingId : std::out_of_range {
  using std::out_of_range::out_of_range;
};

inline void expect_intact(bool condition, const char* what) {
  if (!condition) throw FormatError(std::string("is damaged: ") + what);
}

}  // namespace fastframes
