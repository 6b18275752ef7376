// From Python values to the core's sources. Exact arrays and the usual scalars are taken as they
// are. All else goes to the slot's `convert`, which holds the rules for casts and the errors.
#pragma once

#include <cmath>
#include <optional>

#include "slots.hpp"

namespace fastframes {

class Inputs {
 public:
  // The slots in which None gives a source without data.
  struct Optional {
    size_t before, from;
  };

  // `lead` is empty for one step, and otherwise the number of steps. `mask` tells `convert` which
  // rows matter.
  Inputs(std::span<const Slot> slots, const py::tuple& values, Lead lead, Optional optional,
         py::handle mask)
      : cells_(slots.size()), sources_(slots.size()) {
    if (values.size() != slots.size())
      throw py::value_error("a call has the wrong number of arrays");
    for (size_t i = 0; i < slots.size(); ++i) {
      PyObject* value = PyTuple_GET_ITEM(values.ptr(), static_cast<Py_ssize_t>(i));
      if (value == Py_None && (i < optional.before || i >= optional.from)) continue;
      if (!is_python_number(value) && slots[i].describes(value, lead)) {
        cells_[i].array = py::reinterpret_borrow<py::object>(value);
      } else if ((lead.empty() || i >= optional.from) &&
                 take_scalar(slots[i], value, cells_[i].scalar)) {
        sources_[i].data = cells_[i].scalar;
      } else {
        cells_[i].array =
            call_python(slots[i].python.attr("convert"), py::handle(value), as_tuple(lead), mask);
      }
    }
    // Only now that no more Python code runs are the arrays' shapes and addresses final.
    for (size_t i = 0; i < slots.size(); ++i) {
      if (cells_[i].array) borrow(slots[i], lead, cells_[i], sources_[i]);
    }
  }

  std::span<const Source> sources() const { return sources_; }
  // Null for a scalar.
  py::handle array(size_t slot) const { return cells_[slot].array; }

 private:
  struct Cell {
    py::object array;
    std::vector<std::intptr_t> strides;  // a copy, since another thread can reshape the array
    alignas(16) Byte scalar[32];
  };

  static void borrow(const Slot& slot, Lead lead, Cell& cell, Source& source) {
    if (!slot.describes(cell.array.ptr(), lead)) {
      throw py::value_error("an array changed its shape or dtype during the call");
    }
    auto* array = reinterpret_cast<PyArrayObject*>(cell.array.ptr());
    const npy_intp* strides = PyArray_STRIDES(array) + lead.size();
    source.data = PyArray_SIZE(array) != 0 ? static_cast<Byte*>(PyArray_DATA(array)) : cell.scalar;
    source.row_stride = lead.empty() || PyArray_SIZE(array) == 0 ? 0 : strides[-1];
    if (PyArray_IS_C_CONTIGUOUS(array)) return;
    const auto& shape = slot.field.shape;
    auto dense = static_cast<npy_intp>(slot.field.item_size);
    for (size_t axis = shape.size(); axis-- != 0; dense *= shape[axis]) {
      if (shape[axis] == 1 || strides[axis] == dense) continue;
      cell.strides.assign(strides, strides + shape.size());
      source.strides = cell.strides.data();
      return;
    }
  }

  // Quicker than finding that it is no array, which walks the bases of its type.
  static bool is_python_number(PyObject* value) {
    return PyBool_Check(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value);
  }

  static std::optional<double> exact_number(PyObject* value) {
    if (PyBool_Check(value)) return value == Py_True;
    if (!PyLong_CheckExact(value)) {
      if (PyFloat_Check(value)) return PyFloat_AS_DOUBLE(value);
      return {};
    }
    int overflow = 0;
    const long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow || integer > 1LL << 53 || integer < -(1LL << 53)) return {};
    return static_cast<double>(integer);
  }

  static bool take_scalar(const Slot& slot, PyObject* value, Byte* to) {
    const PyArray_Descr* descr = slot.descr();
    if (!slot.field.shape.empty() || !PyArray_ISNBO(descr->byteorder)) return false;
    if (Py_TYPE(value) == descr->typeobj) return PyArray_ScalarAsCtype(value, to), true;
    const std::optional<double> number = exact_number(value);
    if (!number) return false;
    if (descr->type_num == NPY_BOOL) {
      return store(to, *number == 1), *number == 0 || *number == 1;
    }
    if (descr->type_num == NPY_INT64 && PyLong_Check(value)) {
      return store(to, static_cast<Id>(*number)), true;
    }
    if (descr->type_num == NPY_DOUBLE) return store(to, *number), true;
    if (descr->type_num == NPY_FLOAT && std::abs(*number) <= 1 << 24) {  // `convert` judges more.
      const auto rounded = static_cast<float>(*number);
      return store(to, rounded), slot.may_round || rounded == *number;
    }
    return false;
  }

  std::vector<Cell> cells_;
  std::vector<Source> sources_;
};

// A copy, which the caller's other threads can't change once it has been checked.
template <class T>
std::vector<T> copy_of(py::handle object, int type) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_Check(object.ptr()) || !PyArray_EquivTypenums(PyArray_TYPE(array), type) ||
      !PyArray_ISCARRAY_RO(array)) {
    throw py::type_error("expected a contiguous array of another dtype");
  }
  const auto* data = static_cast<const T*>(PyArray_DATA(array));
  return {data, data + PyArray_SIZE(array)};
}

}  // namespace fastframes
