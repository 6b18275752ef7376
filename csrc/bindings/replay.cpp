// The module fastframes._replay._core. It speaks in flat tuples of arrays; structures, defaults
// and most messages are in the Python beside it.
#include "replay/replay.hpp"

#include "inputs.hpp"
#include "replay/stats.hpp"
#include "results.hpp"
#include "snapshot/snapshot.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

using namespace py::literals;

// From this much input or output on, a call releases the GIL.
constexpr size_t kBulkBytes = size_t{192} << 10;

py::object id_array(std::span<const Id> ids) {
  const auto size = static_cast<npy_intp>(ids.size());
  PyObject* array = PyArray_SimpleNew(1, &size, NPY_INT64);
  if (!array) throw py::error_already_set();
  std::copy(ids.begin(), ids.end(),
            static_cast<Id*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array))));
  return py::reinterpret_steal<py::object>(array);
}

// Passes a block to a file's `write` or `readinto`, which give other threads their turn.
size_t transfer(py::handle method, const Byte* data, size_t size, bool readonly) {
  if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  const auto view =
      py::memoryview::from_memory(const_cast<Byte*>(data), static_cast<ssize_t>(size), readonly);
  return call_python(method, view).cast<size_t>();
}

class Core {
 public:
  // `plan` is a `Plan` of fastframes/_replay/schema.py.
  Core(py::handle plan, uint64_t seed, BlockReader* file)
      : added_(slots_from(plan.attr("added"))),
        updated_(slots_from(plan.attr("updated"))),
        returned_(slots_from(plan.attr("returned"))) {
    Config config;
    for (const py::handle hints : plan.attr("hints")) {
      Field field = returned_.at(config.observations.size()).field;
      std::tie(field.stack_size, field.stack_axis) = hints.cast<std::pair<size_t, int>>();
      config.observations.push_back(std::move(field));
    }
    for (size_t i = 2 * config.observations.size(); i + 7 < returned_.size(); ++i) {
      config.columns.push_back(returned_[i].field);
    }
    config.capacity = std::clamp<size_t>(plan.attr("capacity").cast<size_t>(), 1, kMaxHeld);
    config.max_bytes = plan.attr("max_bytes").cast<size_t>();
    config.codec = static_cast<Codec>(plan.attr("codec").cast<int>());
    config.prioritized = !plan.attr("alpha").is_none();
    config.alpha = config.prioritized ? plan.attr("alpha").cast<double>() : 0;
    config.threads = plan.attr("threads").cast<size_t>();
    for (const Slot& slot : added_) step_bytes_ += slot.field.size;
    replay_ =
        file ? load(std::move(config), *file) : std::make_unique<Replay>(std::move(config), seed);
  }

  Id add(const py::tuple& values) {
    const Inputs inputs(added_, values, {}, added_.size() - 3, py::none());
    return add_steps(inputs, 1, nullptr);
  }

  py::object add_batch(const py::tuple& values, npy_intp count, py::handle mask) {
    const Inputs inputs(added_, values, {&count, 1}, added_.size() - 3, mask);
    const auto kept = mask.is_none() ? std::vector<Byte>() : copy_of<Byte>(mask, NPY_BOOL);
    std::vector<Id> ids(static_cast<size_t>(count));
    if (!mask.is_none() && kept.size() != ids.size())
      throw py::value_error("mask has the wrong length");
    const py::object result = id_array(ids);  // Nothing may fail once the steps are in.
    auto* to = static_cast<Id*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(result.ptr())));
    Id next = add_steps(inputs, ids.size(), kept.empty() ? nullptr : kept.data());
    for (size_t i = 0; i < ids.size(); ++i) to[i] = kept.empty() || kept[i] ? next++ : kNoId;
    return result;
  }

  void update(py::handle ids, const py::tuple& values) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    const auto count = static_cast<npy_intp>(all.size());
    const Inputs inputs(updated_, values, {&count, 1}, 0, py::none());
    const auto sources = inputs.sources();
    const size_t columns = sources.size() - 2;
    const Changes changes{all, sources.first(columns), sources[columns], sources[columns + 1]};
    locked(all.size() * step_bytes_, [&] { replay_->update(changes); });
  }

  void update_priorities(py::handle ids, py::handle priorities) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    const std::vector<double> values = copy_of<double>(priorities, NPY_DOUBLE);
    if (values.size() != all.size()) throw py::value_error("ids and priorities differ in length");
    const Source source{reinterpret_cast<const Byte*>(values.data()), sizeof(double)};
    locked(all.size() * 128, [&] { replay_->update_priorities(all, source); });
  }

  py::tuple sample(npy_intp count, size_t n_step, double gamma, double beta, py::handle out) {
    return read(kObs | kNextObs | kSteps, {&count, 1}, out, 0, [&](const Outputs& outputs) {
      replay_->sample(static_cast<size_t>(count), {n_step, gamma}, beta, outputs);
    });
  }

  py::tuple sample_sequences(npy_intp count, npy_intp length, int boundary, bool next_obs,
                             double gamma, double beta, py::handle out) {
    const npy_intp lead[] = {count, length};
    const unsigned parts = kObs | kSteps | kIsFirst | kMask | (next_obs ? kNextObs : 0u);
    // It may have an index to build.
    return read(parts, lead, out, kBulkBytes, [&](const Outputs& outputs) {
      replay_->sample_sequences(static_cast<size_t>(count), static_cast<size_t>(length),
                                static_cast<Boundary>(boundary), gamma, beta, outputs);
    });
  }

  py::tuple get(py::handle ids, size_t n_step, double gamma, unsigned parts, py::handle out) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    auto* array = reinterpret_cast<PyArrayObject*>(ids.ptr());
    const std::vector<npy_intp> lead(PyArray_DIMS(array),
                                     PyArray_DIMS(array) + PyArray_NDIM(array));
    return read(parts, lead, out, 0,
                [&](const Outputs& outputs) { replay_->get(all, {n_step, gamma}, outputs); });
  }

  py::object episode_ids(Id id) {
    return id_array(locked(0, [&] { return replay_->episode_ids(id); }));
  }

  std::pair<Id, Id> id_range() {
    const Rows& rows = replay_->store().rows();
    return locked(0, [&] { return std::pair(rows.first(), rows.end()); });
  }

  size_t nbytes() {
    return locked(0, [&] { return replay_->store().nbytes(); });
  }

  void seed(uint64_t state) {
    locked(0, [&] { replay_->random().state = state; });
  }

  void clear() {
    locked(kBulkBytes, [&] { replay_->clear(); });
  }

  py::dict stats() {
    const Stats stats = locked(kBulkBytes, [&] { return Stats(replay_->store()); });
    py::list fields;
    for (const auto& [layout, frames, nbytes] : stats.fields) {
      const py::object axis = layout.axis < 0 ? py::none() : py::object(py::int_(layout.axis));
      fields.append(py::dict("stack_size"_a = layout.shape.count, "stack_axis"_a = axis,
                             "frames"_a = frames, "nbytes"_a = nbytes));
    }
    const py::dict bytes("frames"_a = stats.frame_bytes, "columns"_a = stats.column_bytes,
                         "index"_a = stats.index_bytes, "working"_a = stats.working_bytes,
                         "priorities"_a = stats.priority_bytes);
    return py::dict("transitions"_a = stats.transitions, "episodes"_a = stats.episodes,
                    "streams"_a = stats.streams, "chunks"_a = stats.chunks, "bytes"_a = bytes,
                    "fields"_a = fields);
  }

  Replay& replay() { return *replay_; }

 private:
  template <class Work>
  std::invoke_result_t<Work> locked(size_t nbytes, Work work) {
    return under_lock(replay_->mutex(), nbytes >= kBulkBytes, work);
  }

  Id add_steps(const Inputs& inputs, size_t count, const Byte* mask) {
    const size_t fields = replay_->config().observations.size();
    const auto sources = inputs.sources();
    const auto last = sources.last<4>();
    const Steps steps{.count = count,
                      .obs = sources.first(fields),
                      .next_obs = sources.subspan(fields, fields),
                      .columns = sources.subspan(2 * fields, replay_->config().columns.size()),
                      .terminated = last[0],
                      .truncated = last[1],
                      .streams = last[2],
                      .priorities = last[3],
                      .mask = {mask, 1}};
    return locked(count * step_bytes_, [&] { return replay_->add(steps); });
  }

  template <class Fill>
  py::tuple read(unsigned parts, Lead lead, py::handle out, size_t extra_work, Fill fill) {
    const Results results(returned_, replay_->config(), parts, lead, out, pool_);
    locked(results.nbytes() + extra_work, [&] { fill(results.outputs()); });
    return results.arrays();
  }

  std::vector<Slot> added_, updated_, returned_;
  size_t step_bytes_ = 0;
  std::unique_ptr<Replay> replay_;
  OutputArrays pool_;
};

void write_file(py::handle write, const std::string& metadata, Core* core) {
  BlockWriter writer([&](const Byte* data, size_t size) { transfer(write, data, size, true); });
  writer.put_text(metadata);
  if (core) save(core->replay(), writer);
  writer.finish();
}

std::unique_ptr<BlockReader> open_file(const py::object& readinto, uint64_t file_size) {
  return std::make_unique<BlockReader>(
      [readinto](Byte* data, size_t size) { return transfer(readinto, data, size, false); },
      file_size);
}

void translate(std::exception_ptr thrown) {
  constexpr auto kNoMemory = "fastframes ran out of memory; the call changed nothing";
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const MissingId& error) {
    py::set_error(PyExc_KeyError, error.what());
  } catch (const std::bad_alloc&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  } catch (const std::length_error&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  if (_import_array() < 0) throw py::error_already_set();
  py::register_local_exception<FormatError>(module, "FormatError", PyExc_ValueError);
  py::register_local_exception_translator(translate);

  py::class_<BlockReader>(module, "FileReader", py::module_local(), py::is_final())
      .def(py::init(&open_file))
      .def("metadata", [](BlockReader& reader) { return py::bytes(reader.get_text()); })
      .def("finish", &BlockReader::finish);

  py::class_<Core>(module, "Core", py::module_local(), py::is_final())
      .def(py::init<py::handle, uint64_t, BlockReader*>())
      .def("add", &Core::add)
      .def("add_batch", &Core::add_batch)
      .def("update", &Core::update)
      .def("update_priorities", &Core::update_priorities)
      .def("sample", &Core::sample)
      .def("sample_sequences", &Core::sample_sequences)
      .def("get", &Core::get)
      .def("episode_ids", &Core::episode_ids)
      .def("id_range", &Core::id_range)
      .def("nbytes", &Core::nbytes)
      .def("seed", &Core::seed)
      .def("clear", &Core::clear)
      .def("stats", &Core::stats);

  module.def("write_file", write_file);
  module.def("simd_level", [] { return kernels().name; });
  module.def("select_simd", [](const std::string& name) { select_kernels(name.c_str()); });
}

}  // namespace fastframes
