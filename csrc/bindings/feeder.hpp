// What the bindings of a buffer and of a writer share: the slots, the lock and the adds.
#pragma once

#include "inputs.hpp"
#include "replay/rows.hpp"

namespace fastframes {

// From this much input or output on, a call releases the GIL.
constexpr size_t kBulkBytes = size_t{192} << 10;

inline py::object new_vector(size_t size, int type) {
  const auto length = static_cast<npy_intp>(size);
  PyObject* array = PyArray_SimpleNew(1, &length, type);
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(array);
}

template <class T>
T* data_of(py::handle array) {
  return static_cast<T*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
}

inline py::object id_array(std::span<const Id> ids) {
  py::object array = new_vector(ids.size(), NPY_INT64);
  std::copy(ids.begin(), ids.end(), data_of<Id>(array));
  return array;
}

// `Sink` is Replay or Writer. The derived class makes it.
template <class Sink>
class Feeder {
 public:
  Id add(const py::tuple& values) {
    const Inputs inputs(added_, values, {}, added_.size() - 3, py::none());
    return add_steps(inputs, 1, nullptr);
  }

  py::object add_batch(const py::tuple& values, npy_intp count, py::handle mask) {
    const Inputs inputs(added_, values, {&count, 1}, added_.size() - 3, mask);
    const auto kept = mask.is_none() ? std::vector<Byte>() : copy_of<Byte>(mask, NPY_BOOL);
    const auto size = static_cast<size_t>(count);
    if (!mask.is_none() && kept.size() != size) throw py::value_error("mask has the wrong length");
    const py::object ids = new_vector(size, NPY_INT64);  // Nothing may fail once the steps are in.
    Id* to = data_of<Id>(ids);
    Id next = add_steps(inputs, size, kept.empty() ? nullptr : kept.data());
    for (size_t i = 0; i < size; ++i) to[i] = kept.empty() || kept[i] ? next++ : kNoId;
    return ids;
  }

  std::pair<Id, Id> id_range() {
    const Rows& rows = sink_->store().rows();
    return locked(0, [&] { return std::pair(rows.first(), rows.end()); });
  }

 protected:
  // `plan` is a `Plan` of fastframes/_replay/schema.py.
  explicit Feeder(py::handle plan)
      : added_(slots_from(plan.attr("added"))), returned_(slots_from(plan.attr("returned"))) {
    for (const Slot& slot : added_) step_bytes_ += slot.field.size;
  }

  Config config_of(py::handle plan) const {
    Config config;
    for (const py::handle hints : plan.attr("hints")) {
      Field field = returned_.at(config.observations.size()).field;
      field.stack_size = hints.attr("stack_size").cast<size_t>();
      field.stack_axis = hints.attr("stack_axis").cast<int>();
      field.codec = static_cast<Codec>(hints.attr("codec").cast<int>());
      config.observations.push_back(std::move(field));
    }
    for (size_t i = 2 * config.observations.size(); i + 7 < returned_.size(); ++i) {
      config.columns.push_back(returned_[i].field);
    }
    config.capacity = std::clamp<size_t>(plan.attr("capacity").cast<size_t>(), 1, kMaxHeld);
    config.max_bytes = plan.attr("max_bytes").cast<size_t>();
    config.prioritized = !plan.attr("alpha").is_none();
    config.alpha = config.prioritized ? plan.attr("alpha").cast<double>() : 0;
    config.threads = plan.attr("threads").cast<size_t>();
    return config;
  }

  template <class Work>
  std::invoke_result_t<Work> locked(size_t nbytes, Work work) {
    return under_lock(sink_->mutex(), nbytes >= kBulkBytes, work);
  }

  std::vector<Slot> added_, returned_;
  size_t step_bytes_ = 0;
  std::unique_ptr<Sink> sink_;

 private:
  Id add_steps(const Inputs& inputs, size_t count, const Byte* mask) {
    const size_t fields = sink_->config().observations.size();
    const auto sources = inputs.sources();
    const auto last = sources.last<4>();
    const Steps steps{.count = count,
                      .obs = sources.first(fields),
                      .next_obs = sources.subspan(fields, fields),
                      .columns = sources.subspan(2 * fields, sink_->config().columns.size()),
                      .terminated = last[0],
                      .truncated = last[1],
                      .streams = last[2],
                      .priorities = last[3],
                      .mask = {mask, 1}};
    return locked(count * step_bytes_, [&] { return sink_->add(steps); });
  }
};

}  // namespace fastframes
