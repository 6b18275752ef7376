// Transforms as Python describes them.
#pragma once

#include "feeder.hpp"
#include "replay/decode/decoding.hpp"

namespace fastframes {

// `recipe` is a `Recipe` of fastframes/_replay/reading/transform.py.
inline Transform transform_of(py::handle recipe) {
  const auto size = [&](const char* name) { return recipe.attr(name).cast<size_t>(); };
  const auto flag = [&](const char* name) { return recipe.attr(name).cast<bool>(); };
  const auto floats = [&](const char* name) {
    std::vector<float> values;
    for (const py::handle value : recipe.attr(name)) values.push_back(value.cast<float>());
    return values;
  };
  std::optional<Float> type;
  if (!recipe.attr("float_type").is_none()) {
    type = static_cast<Float>(std::min(size("float_type"), size_t{2}));
  }
  return {
      {size("images"), size("height"), size("width"), size("channels"), size("item_size"),
       recipe.attr("kind").cast<char>(), flag("is_swapped")},
      {size("crop_height"), size("crop_width"), size("shift"), flag("is_random"),
       flag("channels_first"), type, floats("means"), floats("deviations"), size("channel_step")}};
}

// From one contiguous array of whole observations into another, with the windows of seed 0.
inline void transform_array(py::handle recipe, py::handle from, py::handle to) {
  const Transform transform = transform_of(recipe);
  const auto bytes_of = [](py::handle object, int flags) {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    if (!PyArray_Check(object.ptr()) || !PyArray_CHKFLAGS(array, flags) ||
        !PyArray_ISNUMBER(array)) {
      throw py::type_error("expected a contiguous array of numbers");
    }
    return std::span(data_of<Byte>(object), static_cast<size_t>(PyArray_NBYTES(array)));
  };
  const auto input = bytes_of(from, NPY_ARRAY_C_CONTIGUOUS);
  const auto output = bytes_of(to, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE);
  const size_t count = input.size() / transform.input_size();
  if (output.size() != count * transform.output_size()) {
    throw py::value_error("the two arrays do not suit the transform");
  }
  Decoding decoding(0);
  for (size_t i = 0; i < count; ++i) {
    const Target target{0, &output[i * transform.output_size()], transform.window(0)};
    decoding.add_bare(&input[i * transform.input_size()], target, transform);
  }
  without_gil(output.size() >= kBulkBytes, [&] { decoding.run(); });
}

}  // namespace fastframes
