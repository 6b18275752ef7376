#include "codec/strided.hpp"

#include "kernels/scalar.hpp"

namespace fastframes {
namespace {

struct Axis {
  size_t length;
  std::intptr_t stride;
};

bool steps_over(const Axis& axis, size_t bytes) {
  return axis.stride == static_cast<std::intptr_t>(bytes);
}

// `run` is the size of the contiguous pieces that the axes address. Returns the end of the output.
Byte* copy_axes(const Byte* data, const Axis* axes, size_t count, size_t run, Byte* dense) {
  if (count == 0) {
    copy_value(dense, data, run);
    return dense + run;
  }
  const auto [length, stride] = axes[0];
  if (count == 2 && steps_over(axes[0], run) && steps_over(axes[1], length * run)) {
    kernels().split(data, {axes[1].length, length, run}, dense);
    return dense + length * axes[1].length * run;
  }
  if (count == 1 && stride >= 0) {
    row_copier(run)(data, static_cast<size_t>(stride), dense, run, 0, {length, 1, run});
    return dense + length * run;
  }
  for (size_t i = 0; i < length; ++i) {
    dense =
        copy_axes(data + static_cast<std::intptr_t>(i) * stride, axes + 1, count - 1, run, dense);
  }
  return dense;
}

}  // namespace

void copy_strided(const Byte* data, size_t dimensions, const std::intptr_t* shape,
                  const std::intptr_t* strides, size_t item_size, Byte* dense) noexcept {
  Axis axes[kMaxDimensions];
  size_t count = 0;
  for (size_t i = 0; i < dimensions; ++i) {
    const auto length = static_cast<size_t>(shape[i]);
    if (length == 0) return;
    if (length == 1) continue;
    if (count != 0 && axes[count - 1].stride == strides[i] * shape[i]) {
      axes[count - 1] = {axes[count - 1].length * length, strides[i]};
    } else {
      axes[count++] = {length, strides[i]};
    }
  }
  size_t run = item_size;
  if (count != 0 && steps_over(axes[count - 1], run)) run *= axes[--count].length;
  copy_axes(data, axes, count, run, dense);
}

}  // namespace fastframes
