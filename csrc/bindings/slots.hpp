// The arrays that a call takes or returns, as flat lists.
#pragma once

#include <numpy/arrayobject.h>

#include <algorithm>
#include <span>

#include "codec/field.hpp"
#include "gil.hpp"

namespace fastframes {

// The dimensions that a call puts before each field's own.
using Lead = std::span<const npy_intp>;

// Made from `Slot` of fastframes/_replay/schema/slots.py.
struct Slot {
  explicit Slot(py::handle slot, size_t most_bytes = kMaxObservationBytes)
      : python(py::reinterpret_borrow<py::object>(slot)),
        dtype(slot.attr("dtype")),
        may_round(slot.attr("may_round").cast<bool>()) {
    if (!PyArray_DescrCheck(dtype.ptr()) || !PyTypeNum_ISNUMBER(descr()->type_num)) {
      throw py::type_error("a field's dtype must be numeric or bool");
    }
    field.size = field.item_size = static_cast<size_t>(PyDataType_ELSIZE(descr()));
    field.is_float32 = descr()->type_num == NPY_FLOAT && PyArray_ISNBO(descr()->byteorder);
    for (const py::handle item : slot.attr("shape")) {
      const auto length = item.cast<size_t>();
      field.shape.push_back(static_cast<std::intptr_t>(length));
      field.size *= length;
      if (std::max(length, field.size) > most_bytes || field.shape.size() > 32) {
        throw py::value_error("a field is too large");
      }
    }
  }

  PyArray_Descr* descr() const { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

  bool describes(PyObject* object, Lead lead) const {
    if (!PyArray_Check(object)) return false;
    auto* array = reinterpret_cast<PyArrayObject*>(object);
    const npy_intp* shape = PyArray_DIMS(array);
    return static_cast<size_t>(PyArray_NDIM(array)) == lead.size() + field.shape.size() &&
           std::equal(lead.begin(), lead.end(), shape) &&
           std::equal(field.shape.begin(), field.shape.end(), shape + lead.size()) &&
           (PyArray_DESCR(array) == descr() || PyArray_EquivTypes(PyArray_DESCR(array), descr()));
  }

  py::object python;
  py::object dtype;
  bool may_round;
  Field field;
};

inline std::vector<Slot> slots_from(py::handle slots) {
  std::vector<Slot> result;
  for (const py::handle slot : slots) result.emplace_back(slot);
  return result;
}

// Pairs each of the members with the place of the slot that has its name.
template <class Member>
std::vector<std::pair<size_t, Member>> by_name(
    std::span<const Slot> slots, std::initializer_list<std::pair<const char*, Member>> members) {
  std::vector<std::pair<size_t, Member>> found;
  for (const auto& [name, member] : members) {
    size_t place = 0;
    while (place < slots.size() && slots[place].python.attr("name").cast<std::string>() != name)
      ++place;
    if (place == slots.size()) throw py::value_error(std::string("a plan lacks ") + name);
    found.emplace_back(place, member);
  }
  return found;
}

inline py::tuple as_tuple(Lead lead) {
  py::tuple result(lead.size());
  for (size_t i = 0; i < lead.size(); ++i) result[i] = lead[i];
  return result;
}

}  // namespace fastframes
