#pragma once

#include <vector>

#include "codec/strided.hpp"
#include "kernels/kernels.hpp"
#include "records/picture.hpp"

namespace fastframes {

enum class Codec { kDelta, kLz4, kNone };

// One array of a transition.
struct Field {
  std::vector<std::intptr_t> shape;
  size_t item_size = 1;
  size_t size = 1;        // in bytes
  size_t stack_size = 0;  // a hint; 0 for none
  int stack_axis = -1;    // a hint; -1 for none
  Codec codec = Codec::kDelta;
  bool is_float32 = false;  // in this machine's byte order
  // If it is seen as an image: the axis of its width, after that of its height. Else -1.
  int width_axis = -1;
};

// One way to cut a field into frames.
struct Layout {
  StackShape shape;
  int axis;         // -1 for no stack
  size_t row_size;  // of a frame seen as an image, in bytes; 0 if it has no rows of kMinRowSize
  Picture picture;
};

// A caller's arrays for one field, a row per step. Borrowed for the length of a call.
struct Source {
  const Byte* data = nullptr;
  std::intptr_t row_stride = 0;
  const std::intptr_t* strides = nullptr;  // within a row; nullptr for C order

  const Byte* row(size_t i) const { return data + static_cast<std::intptr_t>(i) * row_stride; }

  template <class T>
  T at(size_t i) const {
    return load<T>(row(i));
  }

  void copy_row(size_t i, const Field& field, Byte* to) const noexcept {
    if (!strides) return copy_value(to, row(i), field.size);
    copy_strided(row(i), field.shape.size(), field.shape.data(), strides, field.item_size, to);
  }
};

}  // namespace fastframes
