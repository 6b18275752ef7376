// What the bindings of a buffer and of a writer share: the slots, the lock and the adds.
#pragma once

#include "inputs.hpp"
#include "replay/store/store.hpp"
#include "reuse_watch.hpp"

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
    const Inputs inputs(added_, values, {}, optional(), py::none());
    return add_steps(inputs, 1, nullptr, false, -1);
  }

  // It gives up if `pipe`, unless that is -1, reports a signal.
  py::object add_batch(const py::tuple& values, npy_intp count, py::handle mask,
                       bool ends_lack_next_obs, int pipe) {
    const Inputs inputs(added_, values, {&count, 1}, optional(), mask);
    const auto kept = mask.is_none() ? std::vector<Byte>() : copy_of<Byte>(mask, NPY_BOOL);
    const auto size = static_cast<size_t>(count);
    if (!mask.is_none() && kept.size() != size) throw py::value_error("mask has the wrong length");
    const py::object ids = new_vector(size, NPY_INT64);  // Nothing may fail once the steps are in.
    Id* to = data_of<Id>(ids);
    Id next =
        add_steps(inputs, size, kept.empty() ? nullptr : kept.data(), ends_lack_next_obs, pipe);
    for (size_t i = 0; i < size; ++i) to[i] = kept.empty() || kept[i] ? next++ : kNoId;
    return ids;
  }

  std::pair<Id, Id> id_range() {
    const Rows& rows = sink_->store().rows();
    return locked(0, [&] { return std::pair(rows.first(), rows.end()); });
  }

  // For adapters whose rows only hold frames, and need not be sound transitions.
  void trust_adds() { checks_adds_ = false; }

 protected:
  // `plan` is a `Plan` of fastframes/_replay/schema/schema.py.
  explicit Feeder(py::handle plan)
      : added_(slots_from(plan.attr("added"))),
        checks_adds_(plan.attr("checks_adds").cast<bool>()) {
    controls_ = by_name<Source Steps::*>(added_, {{"terminated", &Steps::terminated},
                                                  {"truncated", &Steps::truncated},
                                                  {"stream", &Steps::streams},
                                                  {"priority", &Steps::priorities},
                                                  {"discount", &Steps::discounts}});
    for (const Slot& slot : added_) step_bytes_ += slot.field.size;
  }

  Config config_of(py::handle plan) const {
    Config config;
    for (const py::handle hints : plan.attr("hints")) {
      Field field = added_.at(config.observations.size()).field;
      field.stack_size = hints.attr("stack_size").cast<size_t>();
      field.stack_axis = hints.attr("stack_axis").cast<int>();
      field.width_axis = hints.attr("width_axis").cast<int>();
      field.codec = static_cast<Codec>(hints.attr("codec").cast<int>());
      config.observations.push_back(std::move(field));
    }
    for (const Slot& slot : slots_from(plan.attr("columns"))) config.columns.push_back(slot.field);
    config.capacity = std::clamp<size_t>(plan.attr("capacity").cast<size_t>(), 1, kMaxHeld);
    config.max_bytes = plan.attr("max_bytes").cast<size_t>();
    config.prioritized = !plan.attr("alpha").is_none();
    config.alpha = config.prioritized ? plan.attr("alpha").cast<double>() : 0;
    config.threads = plan.attr("threads").cast<size_t>();
    config.spill = {plan.attr("spill_folder").cast<std::string>(),
                    plan.attr("spill_file").cast<int>()};
    return config;
  }

  template <class Work>
  std::invoke_result_t<Work> locked(size_t nbytes, Work work) {
    return under_lock(sink_->mutex(), nbytes >= kBulkBytes, work);
  }

  std::vector<Slot> added_;
  size_t step_bytes_ = 0;
  std::shared_ptr<Sink> sink_;

 private:
  // Only a store of frames may have series, whose `obs` is None.
  Inputs::Optional optional() const {
    return {checks_adds_ ? 0 : sink_->config().observations.size(), added_.size() - 4};
  }

  Id add_steps(const Inputs& inputs, size_t count, const Byte* mask, bool ends_lack_next_obs,
               int pipe) {
    const size_t fields = sink_->config().observations.size();
    const auto sources = inputs.sources();
    Steps steps;
    steps.count = count;
    steps.obs = sources.first(fields);
    steps.next_obs = sources.subspan(fields, fields);
    steps.columns = sources.subspan(2 * fields, sink_->config().columns.size());
    for (const auto& [slot, member] : controls_) steps.*member = sources[slot];
    steps.mask = {mask, 1};
    steps.signals.pipe = pipe;
    steps.ends_lack_next_obs = ends_lack_next_obs;
    steps.is_checked = checks_adds_;
    const Id stream = count != 0 && steps.streams.data ? steps.streams.at<Id>(0) : 0;
    const auto reused = checks_adds_ ? reuse_.look(inputs, fields, stream) : std::vector<size_t>();
    steps.reused = reused;
    return locked(count * step_bytes_, [&] { return sink_->add(steps); });
  }

  std::vector<std::pair<size_t, Source Steps::*>> controls_;
  bool checks_adds_;
  ReuseWatch reuse_;
};

}  // namespace fastframes
