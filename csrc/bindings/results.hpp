// The arrays that a read fills: new ones, or those of `out=`.
#pragma once

#include "output_arrays.hpp"
#include "replay/config.hpp"
#include "slots.hpp"

namespace fastframes {

// The parts of a batch that a call wants, as bits.
enum Part : unsigned { kObs = 1, kNextObs = 2, kSteps = 4, kMask = 8, kIsFirst = 16 };

class Results {
 public:
  // The slots are obs, next_obs, the columns, terminated, truncated, discount, ids, weight,
  // is_first and mask. `out` is None, or a tuple with an entry for each.
  Results(std::span<const Slot> slots, const Config& config, unsigned parts, Lead lead,
          py::handle out, OutputArrays& pool)
      : arrays_(slots.size()), data_(slots.size()) {
    const size_t fields = config.observations.size(), columns = config.columns.size();
    if (!out.is_none() && (!PyTuple_Check(out.ptr()) || py::len(out) != slots.size())) {
      throw py::value_error("out has the wrong number of arrays");
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      const Part part = i < fields              ? kObs
                        : i < 2 * fields        ? kNextObs
                        : i + 1 == slots.size() ? kMask
                        : i + 2 == slots.size() ? kIsFirst
                                                : kSteps;
      const auto at = static_cast<Py_ssize_t>(i);
      PyObject* array = !(parts & part) ? Py_NewRef(Py_None)
                        : out.is_none() ? make(slots[i], lead, pool)
                                        : check(slots[i], lead, PyTuple_GET_ITEM(out.ptr(), at));
      PyTuple_SET_ITEM(arrays_.ptr(), at, array);
      if (array == Py_None) continue;
      data_[i] = static_cast<Byte*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array)));
      nbytes_ += static_cast<size_t>(PyArray_NBYTES(reinterpret_cast<PyArrayObject*>(array)));
    }
    const std::span<Byte* const> all = data_;
    const auto last = all.last<7>();
    outputs_ = {.obs = all.first(parts & kObs ? fields : 0),
                .next_obs = all.subspan(fields, parts & kNextObs ? fields : 0),
                .columns = all.subspan(2 * fields, parts & kSteps ? columns : 0),
                .terminated = last[0],
                .truncated = last[1],
                .discount = last[2],
                .weight = last[4],
                .ids = last[3],
                .is_first = last[5],
                .mask = last[6]};
  }

  const py::tuple& arrays() const { return arrays_; }
  const Outputs& outputs() const { return outputs_; }
  size_t nbytes() const { return nbytes_; }

 private:
  static PyObject* make(const Slot& slot, Lead lead, OutputArrays& pool) {
    npy_intp shape[2 * kMaxDimensions];
    const npy_intp* end = std::copy(slot.field.shape.begin(), slot.field.shape.end(),
                                    std::copy(lead.begin(), lead.end(), shape));
    PyObject* array = pool.make(slot.descr(), static_cast<int>(end - shape), shape);
    if (!array) throw py::error_already_set();
    return array;
  }

  static PyObject* check(const Slot& slot, Lead lead, PyObject* array) {
    if (slot.describes(array, lead) &&
        PyArray_CHKFLAGS(reinterpret_cast<PyArrayObject*>(array),
                         NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE)) {
      return Py_NewRef(array);
    }
    const py::object error =
        call_python(slot.python.attr("unfit_output"), py::handle(array), as_tuple(lead));
    py::set_error(py::type::handle_of(error), error);
    throw py::error_already_set();
  }

  py::tuple arrays_;
  std::vector<Byte*> data_;
  Outputs outputs_;
  size_t nbytes_ = 0;
};

}  // namespace fastframes
