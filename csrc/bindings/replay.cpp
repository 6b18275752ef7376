// The module fastframes._replay._core. It speaks in flat tuples of arrays; structures, defaults
// and most messages are in the Python beside it.
#include <system_error>

#include "growth.hpp"
#include "mixer.hpp"
#include "support/cpus.hpp"
#include "support/errors.hpp"
#include "writer.hpp"

namespace fastframes {
namespace {

// Passes bytes to a file's `write` or `readinto`, which give other threads their turn.
size_t transfer(py::handle method, const Byte* data, size_t size, bool readonly) {
  if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  const auto view = py::memoryview::from_memory(const_cast<Byte*>(data),
                                                static_cast<py::ssize_t>(size), readonly);
  return call_python(method, view).cast<size_t>();
}

// `describe` gives the metadata.
void write_file(py::handle file, py::handle describe, Core* core, bool has_spilled_frames) {
  const py::object write = file.attr("write"), seek = file.attr("seek");
  const FileSink sink{[&](const Byte* data, size_t size) { transfer(write, data, size, true); },
                      [&](uint64_t offset) { call_python(seek, offset); }, has_spilled_frames};
  const auto put_metadata = [&](BlockWriter& out) {
    out.put_text(call_python(describe).cast<std::string>());
  };
  if (core) return save(core->replay(), sink, put_metadata);
  BlockWriter out(sink.write);
  put_metadata(out);
  out.finish();
}

std::unique_ptr<BlockReader> open_file(py::handle file, uint64_t file_size) {
  const py::object readinto = file.attr("readinto"), seek = file.attr("seek");
  return std::make_unique<BlockReader>(
      [readinto, seek](uint64_t offset, Byte* data, size_t size) {
        call_python(seek, offset);
        return transfer(readinto, data, size, false);
      },
      file_size);
}

// With a `descriptor` other than -1, the frames stay in that file.
Loading make_loading(size_t saved_capacity, bool drops_priorities, int descriptor, size_t size,
                     std::string path) {
  Loading loading{std::min(saved_capacity, kMaxHeld), drops_priorities};
  if (descriptor >= 0) {
    loading.file = std::make_shared<InputFile>(descriptor, size, std::move(path));
  }
  return loading;
}

// A message may have a path in it, whose bytes need not be UTF-8.
py::object text_of(const std::exception& error) {
  return py::reinterpret_steal<py::object>(PyUnicode_DecodeFSDefault(error.what()));
}

void translate(std::exception_ptr thrown) {
  constexpr auto kNoMemory = "fastframes ran out of memory; the call changed nothing";
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const MissingId& error) {
    py::set_error(PyExc_KeyError, error.what());
  } catch (const FormatError&) {
    throw;
  } catch (const std::invalid_argument& error) {
    py::set_error(PyExc_ValueError, text_of(error));
  } catch (const std::system_error& error) {
    py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), text_of(error)));
  } catch (const Interrupted& error) {
    if (PyErr_CheckSignals() == 0) py::set_error(PyExc_InterruptedError, error.what());
  } catch (const std::bad_alloc&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  } catch (const std::length_error&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  if (_import_array() < 0) throw py::error_already_set();
  auto& format_error =
      py::register_local_exception<FormatError>(module, "FormatError", PyExc_ValueError);
  py::register_local_exception<Unsuited>(module, "Unsuited", format_error);
  py::register_local_exception_translator(translate);

  py::class_<BlockReader>(module, "FileReader", py::module_local(), py::is_final())
      .def(py::init(&open_file))
      .def("metadata", [](BlockReader& reader) { return py::bytes(reader.get_text()); })
      .def("version", &BlockReader::version)
      .def("offset", &BlockReader::offset)
      .def("finish", &BlockReader::finish);

  py::class_<Loading>(module, "Loading", py::module_local(), py::is_final())
      .def(py::init(&make_loading));

  py::class_<Selection>(module, "Selection", py::module_local(), py::is_final())
      .def(py::init<py::handle>());

  py::class_<Among>(module, "Among", py::module_local(), py::is_final())
      .def(py::init<py::handle>())
      .def("ids", [](const Among& among) { return id_array(among.ids); });

  py::class_<Mixer>(module, "Mixer", py::module_local(), py::is_final())
      .def(py::init<uint64_t, bool>())
      .def("random_state", &Mixer::random_state)
      .def("draw_seed", &Mixer::draw_seed)
      .def("read", &Mixer::read);

  py::class_<Feed>(module, "Feed", py::module_local(), py::is_final())
      .def(py::init<bool>())
      .def("seed", [](Feed& feed, uint64_t state) { feed.random = Random{state}; })
      .def("drawn_from", [](const Feed& feed) { return feed.drawn_from; })
      .def("random_state", &Feed::random_state);

  py::class_<Pending>(module, "Pending", py::module_local(), py::is_final())
      .def("is_done", &Pending::is_done)
      .def("arrays", &Pending::arrays)
      .def("wait", &Pending::wait);

  py::class_<Frozen>(module, "Frozen", py::module_local(), py::is_final())
      .def("is_current", &Frozen::is_current)
      .def("id_range", &Frozen::id_range)
      .def("starts", &Frozen::starts);

  py::class_<Core>(module, "Core", py::module_local(), py::is_final())
      .def(py::init<py::handle, BlockReader*, const Loading*>())
      .def("add", &Core::add)
      .def("add_batch", &Core::add_batch)
      .def("ingest", &Core::ingest)
      .def("borrow", &Core::borrow)
      .def("episodes", &Core::episodes)
      .def("has_shared_stream", &Core::has_shared_stream)
      .def("extend", &Core::extend)
      .def("trust_adds", &Core::trust_adds)
      .def("sample_compressed", &Core::sample_compressed)
      .def("decode", &Core::decode)
      .def("mass", &Core::mass)
      .def("update", &Core::update)
      .def("update_priorities", &Core::update_priorities)
      .def("reset_priorities", &Core::reset_priorities)
      .def("read", &Core::read)
      .def("freeze", &Core::freeze)
      .def("priorities", &Core::priorities)
      .def("episode_ids", &Core::episode_ids)
      .def("id_range", &Core::id_range)
      .def("nbytes", &Core::nbytes)
      .def("seed", &Core::seed)
      .def("random_state", &Core::random_state)
      .def("draw_seed", &Core::draw_seed)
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

  py::class_<Follower>(module, "Follower", py::module_local(), py::is_final())
      .def(py::init(&make_follower))
      .def("is_unchanged", &Follower::is_unchanged)
      .def("count_steps", &Follower::count_steps)
      .def("peek", peek_fields)
      .def("take", take_entries)
      .def("losses", losses_of)
      .def("entries", &Follower::entries)
      .def("end", [](const Follower& follower) { return follower.published().end; })
      .def("mark", [](const Follower& follower) { return follower.published().mark; })
      .def("take_metadata", take_metadata);

  py::class_<EntryLog, std::shared_ptr<EntryLog>>(module, "EntryLog", py::module_local(),
                                                  py::is_final())
      .def(py::init([](int descriptor, std::string path, const Follower& follower) {
        return std::make_shared<EntryLog>(descriptor, std::move(path), follower.published());
      }))
      .def("steps", [](const EntryLog& log) { return log.published().steps; })
      .def("describe", describe_file)
      .def("close", &EntryLog::close);

  py::class_<AppenderCore>(module, "AppenderCore", py::module_local(), py::is_final())
      .def(py::init<py::handle, std::string, std::shared_ptr<EntryLog>>())
      .def("add", &AppenderCore::add)
      .def("add_batch", &AppenderCore::add_batch)
      .def("expect_texts", &AppenderCore::expect_texts)
      .def("ingest", &AppenderCore::ingest)
      .def("places", &AppenderCore::places)
      .def("flush", &AppenderCore::flush)
      .def("discard", &AppenderCore::discard)
      .def("waits_with_several", &AppenderCore::waits_with_several)
      .def("waiting_streams", &AppenderCore::waiting_streams);

  module.def("transform_array", transform_array);
  module.def("write_file", write_file);
  module.def("empty_packet", empty_packet);
  module.def("packet_header", packet_header);
  module.def("batch_fields", [](py::handle batch) {
    return py::bytes(BlockReader(Borrowed(batch).bytes(), kBatchFormat).get_text());
  });
  module.def("usable_cpus", usable_cpus);
  module.attr("FIRST_GROWING_VERSION") = kFirstGrowingVersion;
  module.attr("MAX_HELD") = kMaxHeld;
  module.attr("MAX_STEPS_PER_CALL") = kMaxStepsPerCall;
  module.def("simd_level", [] { return kernels().name; });
  module.def("select_simd", [](const std::string& name) { select_kernels(name.c_str()); });
}

}  // namespace fastframes
