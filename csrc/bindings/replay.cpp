// The module fastframes._replay._core. It speaks in flat tuples of arrays; structures, defaults
// and most messages are in the Python beside it.
#include "replay/replay.hpp"

#include "feeder.hpp"
#include "messages.hpp"
#include "replay/stats.hpp"
#include "results.hpp"
#include "snapshot/snapshot.hpp"
#include "support/errors.hpp"
#include "wire/compressed_batch.hpp"
#include "writer.hpp"

namespace fastframes {
namespace {

using namespace py::literals;

// Passes a block to a file's `write` or `readinto`, which give other threads their turn.
size_t transfer(py::handle method, const Byte* data, size_t size, bool readonly) {
  if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  const auto view = py::memoryview::from_memory(const_cast<Byte*>(data),
                                                static_cast<py::ssize_t>(size), readonly);
  return call_python(method, view).cast<size_t>();
}

class Core : public Feeder<Replay> {
 public:
  Core(py::handle plan, uint64_t seed, BlockReader* file)
      : Feeder(plan), updated_(slots_from(plan.attr("updated"))) {
    Config config = config_of(plan);
    sink_ =
        file ? load(std::move(config), *file) : std::make_unique<Replay>(std::move(config), seed);
  }

  py::object ingest(const py::bytes& bytes, py::handle order_of) {
    Packet packet = read_packet(bytes, order_of, sink_->store());
    const size_t count = packet.header.steps;
    const py::object ids = id_array(std::vector<Id>(count));  // Nothing may fail once they are in.
    const Id first = locked(span_of(bytes).size(), [&] { return sink_->ingest(packet); });
    if (first == kNoId) return id_array({});
    std::iota(data_of<Id>(ids), data_of<Id>(ids) + count, first);
    return ids;
  }

  void update(py::handle ids, const py::tuple& values) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    const auto count = static_cast<npy_intp>(all.size());
    const Inputs inputs(updated_, values, {&count, 1}, 0, py::none());
    const auto sources = inputs.sources();
    const size_t columns = sources.size() - 2;
    const Changes changes{all, sources.first(columns), sources[columns], sources[columns + 1]};
    locked(all.size() * step_bytes_, [&] { sink_->update(changes); });
  }

  void update_priorities(py::handle ids, py::handle priorities) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    const std::vector<double> values = copy_of<double>(priorities, NPY_DOUBLE);
    if (values.size() != all.size()) throw py::value_error("ids and priorities differ in length");
    const Source source{reinterpret_cast<const Byte*>(values.data()), sizeof(double)};
    locked(all.size() * 128, [&] { sink_->update_priorities(all, source); });
  }

  py::tuple sample(npy_intp count, size_t n_step, double gamma, double beta, py::handle out) {
    return read(kObs | kNextObs | kSteps, {&count, 1}, out, 0, [&](const Outputs& outputs) {
      sink_->sample(static_cast<size_t>(count), {n_step, gamma}, beta, outputs);
    });
  }

  py::tuple sample_sequences(npy_intp count, npy_intp length, int boundary, bool next_obs,
                             double gamma, double beta, py::handle out) {
    const npy_intp lead[] = {count, length};
    const unsigned parts = kObs | kSteps | kIsFirst | kMask | (next_obs ? kNextObs : 0u);
    // It may have an index to build.
    return read(parts, lead, out, kBulkBytes, [&](const Outputs& outputs) {
      sink_->sample_sequences(static_cast<size_t>(count), static_cast<size_t>(length),
                              static_cast<Boundary>(boundary), gamma, beta, outputs);
    });
  }

  py::tuple get(py::handle ids, size_t n_step, double gamma, unsigned parts, py::handle out) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    auto* array = reinterpret_cast<PyArrayObject*>(ids.ptr());
    const std::vector<npy_intp> lead(PyArray_DIMS(array),
                                     PyArray_DIMS(array) + PyArray_NDIM(array));
    return read(parts, lead, out, 0,
                [&](const Outputs& outputs) { sink_->get(all, {n_step, gamma}, outputs); });
  }

  py::object sample_compressed(size_t count, size_t n_step, double gamma,
                               const std::string& fields) {
    constexpr size_t kMaxKept = size_t{16} << 20;
    ByteVector bytes = std::move(spare_bytes_);
    bytes.truncate(0);
    locked(count * step_bytes_ / 16, [&] {
      fastframes::sample_compressed(
          *sink_, count, {n_step, gamma}, fields,
          [&](const Byte* data, size_t size) { bytes.append(data, size); });
    });
    const py::object result = recycled_copy(bytes, pool_);
    if (bytes.size() <= kMaxKept) spare_bytes_ = std::move(bytes);
    return result;
  }

  // It uses this buffer's fields, threads and output memory, and none of its content.
  py::tuple decode(const py::tuple& parts, py::handle order_of, py::handle places, py::handle out) {
    CompressedRows rows(sink_->store());
    for (const py::handle part : parts) {
      const Borrowed borrowed(part);
      const auto bytes = borrowed.bytes();
      BlockReader in(bytes, kBatchFormat);
      const FieldOrder order = ask_order(order_of, in.get_text(), sink_->config());
      without_gil(bytes.size() >= kBulkBytes, [&] { rows.append(in, order); });
    }
    if (!places.is_none()) rows.reorder(copy_of<Id>(places, NPY_INT64));
    const auto count = static_cast<npy_intp>(rows.size());
    const Results results(returned_, sink_->config(), kObs | kNextObs | kSteps, {&count, 1}, out,
                          pool_);
    const py::object masses = new_vector(rows.size(), NPY_DOUBLE);
    Byte* to = data_of<Byte>(masses);
    without_gil(results.nbytes() >= kBulkBytes, [&] { rows.decode(results.outputs(), to); });
    return py::make_tuple(results.arrays(), masses);
  }

  double mass() {
    return locked(0, [&] { return sink_->mass(); });
  }

  py::object episode_ids(Id id) {
    return id_array(locked(0, [&] { return sink_->episode_ids(id); }));
  }

  size_t nbytes() {
    return locked(0, [&] { return sink_->store().nbytes(); });
  }

  void seed(uint64_t state) {
    locked(0, [&] { sink_->random().state = state; });
  }

  void clear() {
    locked(kBulkBytes, [&] { sink_->clear(); });
  }

  py::dict stats() {
    const Stats stats = locked(kBulkBytes, [&] { return Stats(sink_->store()); });
    py::list fields;
    for (const auto& [layout, frames, nbytes, narrowed, records] : stats.fields) {
      const py::object axis = layout.axis < 0 ? py::none() : py::object(py::int_(layout.axis));
      py::dict kinds;
      for (const auto& [name, count] : records) kinds[py::str(name)] = count;
      fields.append(py::dict("stack_size"_a = layout.shape.count, "stack_axis"_a = axis,
                             "frames"_a = frames, "nbytes"_a = nbytes, "records"_a = kinds,
                             "narrowed"_a = narrowed));
    }
    const py::dict bytes("frames"_a = stats.frame_bytes, "columns"_a = stats.column_bytes,
                         "index"_a = stats.index_bytes, "working"_a = stats.working_bytes,
                         "priorities"_a = stats.priority_bytes);
    return py::dict("transitions"_a = stats.transitions, "episodes"_a = stats.episodes,
                    "streams"_a = stats.streams, "chunks"_a = stats.chunks, "bytes"_a = bytes,
                    "fields"_a = fields);
  }

  Replay& replay() { return *sink_; }

 private:
  template <class Fill>
  py::tuple read(unsigned parts, Lead lead, py::handle out, size_t extra_work, Fill fill) {
    const Results results(returned_, sink_->config(), parts, lead, out, pool_);
    locked(results.nbytes() + extra_work, [&] { fill(results.outputs()); });
    return results.arrays();
  }

  std::vector<Slot> updated_;
  OutputArrays pool_;
  ByteVector spare_bytes_;  // Fresh pages cost more than filling them. The GIL guards it.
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
      .def("ingest", &Core::ingest)
      .def("sample_compressed", &Core::sample_compressed)
      .def("decode", &Core::decode)
      .def("mass", &Core::mass)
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

  py::class_<WriterCore>(module, "WriterCore", py::module_local(), py::is_final())
      .def(py::init<py::handle, std::string>())
      .def("add", &WriterCore::add)
      .def("add_batch", &WriterCore::add_batch)
      .def("id_range", &WriterCore::id_range)
      .def("restore", &WriterCore::restore)
      .def("prioritize", &WriterCore::prioritize)
      .def("packet", &WriterCore::packet);

  module.def("write_file", write_file);
  module.def("empty_packet", empty_packet);
  module.def("packet_header", packet_header);
  module.def("batch_fields", [](py::handle batch) {
    return py::bytes(BlockReader(Borrowed(batch).bytes(), kBatchFormat).get_text());
  });
  module.def("simd_level", [] { return kernels().name; });
  module.def("select_simd", [](const std::string& name) { select_kernels(name.c_str()); });
}

}  // namespace fastframes
