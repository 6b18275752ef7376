#pragma once

#include "support/bytes.hpp"

namespace fastframes {

constexpr size_t kMaxDimensions = 64;

// Copies an array with any strides (in bytes) to `dense`, in C order. A transposed channel-last
// image, which is what Stable-Baselines3 passes, goes through the vector kernels.
void copy_strided(const Byte* data, size_t dimensions, const std::intptr_t* shape,
                  const std::intptr_t* strides, size_t item_size, Byte* dense) noexcept;

}  // namespace fastframes
