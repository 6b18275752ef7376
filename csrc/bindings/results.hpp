// The arrays that a read fills: new ones, or those of `out=`.
#pragma once

#include "output_arrays.hpp"
#include "selection.hpp"

namespace fastframes {

// What a buffer can return: obs, next_obs and the columns, and then the controls, which go by name.
struct Returned {
  explicit Returned(py::handle plan)
      : slots(slots_from(plan.attr("returned"))),
        padded(plan.attr("padded")),
        source(plan.attr("source")) {
    controls = by_name<Byte * Outputs::*>(slots, {{"terminated", &Outputs::terminated},
                                                  {"truncated", &Outputs::truncated},
                                                  {"discount", &Outputs::discount},
                                                  {"ids", &Outputs::ids},
                                                  {"weight", &Outputs::weight},
                                                  {"is_first", &Outputs::is_first},
                                                  {"mask", &Outputs::mask},
                                                  {"padded['next_obs']", &Outputs::open_end}});
  }

  std::vector<Slot> slots;
  Slot padded, source;
  std::vector<std::pair<size_t, Byte * Outputs::*>> controls;
};

class Results {
 public:
  // `out` is None, or a tuple like `arrays()`. The selection must outlive this. With `is_sequence`,
  // the last of `lead` is a length.
  Results(const Returned& returned, const Config& config, const Selection& selection, Lead lead,
          bool is_sequence, py::handle out, OutputArrays& pool)
      : selection_(selection),
        arrays_(returned.slots.size() + selection.offsets.size() + selection.has_source),
        data_(returned.slots.size() * (1 + selection.offsets.size())),
        out_(out),
        pool_(pool) {
    const size_t count = returned.slots.size();
    const size_t fields = config.observations.size();
    if (!suits(returned, config, selection, is_sequence))
      throw py::value_error("a selection does not fit");
    if (!out.is_none() && (!PyTuple_Check(out.ptr()) || py::len(out) != arrays_.size())) {
      throw py::value_error("out has the wrong number of arrays");
    }
    std::vector<npy_intp> longer;
    const auto lead_of = [&](size_t group) -> Lead {
      if (group == Selection::kAsDrawn) return lead;
      longer.assign(lead.begin(), lead.end());
      longer.push_back(static_cast<npy_intp>(selection.offsets[group - 1].size()));
      return longer;
    };
    for (size_t i = 0; i < count; ++i) {
      if (selection.groups[i] == Selection::kLeftOut) {
        PyTuple_SET_ITEM(arrays_.ptr(), static_cast<Py_ssize_t>(i), Py_NewRef(Py_None));
        continue;
      }
      const auto group = static_cast<size_t>(selection.groups[i]);
      const bool is_transformed = i < selection.transformed.size() && selection.transformed[i];
      const Slot& slot = is_transformed ? selection.transformed[i]->slot : returned.slots[i];
      // The last slot marks the open ends of `next_obs`.
      const bool is_once = selection.has_only_last_next_obs && (i / fields == 1 || i + 1 == count);
      data_[group * count + i] =
          provide(i, slot, is_once ? lead.first(lead.size() - 1) : lead_of(group));
    }
    const auto outputs_of = [&](size_t group) {
      const std::span<Byte* const> all(data_.data() + group * count, count);
      Outputs outputs{all.first(fields), all.subspan(fields, fields),
                      all.subspan(2 * fields, config.columns.size())};
      for (const auto& [slot, member] : returned.controls) outputs.*member = all[slot];
      return outputs;
    };
    outputs_ = outputs_of(Selection::kAsDrawn);
    for (size_t group = 1; group <= selection.offsets.size(); ++group) {
      Byte* padded = provide(count + group - 1, returned.padded, lead_of(group));
      shifted_.push_back({selection.offsets[group - 1], outputs_of(group), padded});
    }
    if (selection.has_source) source_ = provide(arrays_.size() - 1, returned.source, lead);
  }

  // An array or None for each slot, `padded` for each group that has offsets, and a mix's `source`.
  const py::tuple& arrays() const { return arrays_; }
  Byte* source() const { return source_; }
  size_t nbytes() const { return nbytes_; }
  Request request() const {
    Request request(outputs_);
    request.shifted = shifted_;
    request.has_only_last_next_obs = selection_.has_only_last_next_obs;
    request.transforms = selection_.transforms;
    return request;
  }

 private:
  static bool suits(const Returned& returned, const Config& config, const Selection& selection,
                    bool is_sequence) {
    if (selection.groups.size() != returned.slots.size() || config.observations.empty())
      return false;
    if (is_sequence ? !selection.offsets.empty() : selection.has_only_last_next_obs) return false;
    if (!selection.transforms) return true;
    const size_t fields = config.observations.size();
    if (selection.transforms->obs.size() != fields) return false;
    if (selection.transformed.size() != 2 * fields + config.columns.size()) return false;
    for (size_t i = 0; i < selection.transformed.size(); ++i) {
      const auto& own = selection.transformed[i];
      const Field& field = returned.slots[i].field;
      if (own && (own->transform->input_size() != field.size ||
                  own->transform->source().item_size != field.item_size)) {
        return false;
      }
    }
    return !selection.transformed[2 * fields];  // Rewards are summed where they are written.
  }

  Byte* provide(size_t place, const Slot& slot, Lead lead) {
    const auto at = static_cast<Py_ssize_t>(place);
    PyObject* object =
        out_.is_none() ? make(slot, lead) : check(slot, lead, PyTuple_GET_ITEM(out_.ptr(), at));
    PyTuple_SET_ITEM(arrays_.ptr(), at, object);
    auto* array = reinterpret_cast<PyArrayObject*>(object);
    nbytes_ += static_cast<size_t>(PyArray_NBYTES(array));
    return static_cast<Byte*>(PyArray_DATA(array));
  }

  PyObject* make(const Slot& slot, Lead lead) {
    npy_intp shape[2 * kMaxDimensions + 2];
    const npy_intp* end = std::copy(slot.field.shape.begin(), slot.field.shape.end(),
                                    std::copy(lead.begin(), lead.end(), shape));
    PyObject* array = pool_.make(slot.descr(), static_cast<int>(end - shape), shape);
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

  const Selection& selection_;
  py::tuple arrays_;
  std::vector<Byte*> data_;  // for each group, a pointer for each slot
  Outputs outputs_;
  std::vector<Shifted> shifted_;
  Byte* source_ = nullptr;
  size_t nbytes_ = 0;
  py::handle out_;
  OutputArrays& pool_;
};

}  // namespace fastframes
