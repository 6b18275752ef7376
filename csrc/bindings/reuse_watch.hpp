// Notices an array that is given as both `obs` and `next_obs`, add after add.
#pragma once

#include "inputs.hpp"

namespace fastframes {

// The GIL guards it. Equal addresses would not do, since a new array often gets the memory of one
// that was just freed.
class ReuseWatch {
 public:
  // The fields for which this add and the last of its stream give one array twice.
  std::vector<size_t> look(const Inputs& inputs, size_t fields, Id stream) {
    std::vector<size_t> reused;
    for (size_t f = 0; f < fields; ++f) {
      const Byte* data = inputs.sources()[f].data;
      if (data != inputs.sources()[fields + f].data) continue;
      sightings_.resize(kStreams * fields);
      Sighting& last = sightings_[static_cast<size_t>(stream) % kStreams * fields + f];
      if (last.stream == stream && last.data == data && !last.owner().is_none()) {
        reused.push_back(f);
      } else {
        last = {stream, data, py::weakref(owner_of(inputs.array(f)))};
      }
    }
    return reused;
  }

 private:
  static constexpr size_t kStreams = 64;

  struct Sighting {
    Id stream = 0;
    const Byte* data = nullptr;
    py::weakref owner;
  };

  // A view lives only as long as the call, but the array that it is of lives on.
  static py::handle owner_of(py::handle array) {
    PyObject* base = PyArray_BASE(reinterpret_cast<PyArrayObject*>(array.ptr()));
    return base && PyArray_Check(base) ? base : array;
  }

  std::vector<Sighting> sightings_;
};

}  // namespace fastframes
