#pragma once

#include <span>

#include "support/bytes.hpp"

namespace fastframes {

// A hash for telling whether bytes are still what they were. It is never 0, and is several times
// as fast as a CRC. Each process has a secret key for it, so no change can be made to slip past it.
uint32_t fingerprint(std::span<const Byte> bytes);

}  // namespace fastframes
