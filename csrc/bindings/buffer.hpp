// The native half of ReplayBuffer, but for adding and reading.
#pragma once

#include "messages.hpp"
#include "reader.hpp"
#include "replay/store/stats.hpp"
#include "snapshot/snapshot.hpp"
#include "wire/compressed_batch.hpp"

namespace fastframes {

using namespace py::literals;

class Core : public Reader {
 public:
  // `file` is None, or is read on from its metadata.
  Core(py::handle plan, BlockReader* file, const Loading* loading)
      : Reader(plan), updated_(slots_from(plan.attr("updated"))) {
    Config config = config_of(plan);
    if (!file || !loading) {
      sink_ = std::make_unique<Replay>(std::move(config), 0);
    } else if (loading->file && loading->file->mapping().end() != file->size()) {
      throw py::value_error("a mapping is not of its whole file");
    } else {
      sink_ = load(std::move(config), *file, *loading);
    }
  }

  // One of the two cores must be one that no other thread has yet. Without `ids` it takes all that
  // `other` holds. Returns the ids that it took.
  py::object borrow(Core& other, py::handle order_of, const std::string& fields, py::handle ids,
                    bool is_only_source) {
    const FieldOrder order = ask_order(order_of, fields, sink_->config());
    require_same_fields(other.sink_->config(), order, sink_->config());
    const bool takes_all = ids.is_none();
    std::vector<Id> taken = takes_all ? std::vector<Id>() : copy_of<Id>(ids, NPY_INT64);
    if (&other == this) throw py::value_error("a core cannot borrow from itself");
    without_gil(true, [&] {
      const std::scoped_lock lock(other.sink_->mutex(), sink_->mutex());
      if (takes_all) {
        taken.resize(other.sink_->store().rows().size());
        std::iota(taken.begin(), taken.end(), other.sink_->store().rows().first());
      }
      sink_->borrow(*other.sink_, order, taken, is_only_source);
    });
    return id_array(taken);
  }

  py::tuple episodes() {
    const auto [ids, ends] = locked(kBulkBytes, [&] { return sink_->episodes(); });
    return py::make_tuple(id_array(ids), id_array(ends));
  }

  bool has_shared_stream() {
    return locked(0, [&] { return sink_->store().rows().has_shared_stream(); });
  }

  py::object extend(Core& other, py::handle order_of, const std::string& fields) {
    const FieldOrder order = ask_order(order_of, fields, sink_->config());
    require_same_fields(other.sink_->config(), order, sink_->config());
    Packet contents = other.locked(kBulkBytes, [&] { return other.sink_->contents(order); });
    const size_t count = contents.steps.size();
    const py::object ids = new_vector(count, NPY_INT64);  // Nothing may fail once they are in.
    const Id first = locked(kBulkBytes, [&] { return sink_->extend(contents); });
    std::iota(data_of<Id>(ids), data_of<Id>(ids) + count, first);
    return ids;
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
    const Inputs inputs(updated_, values, {&count, 1}, {0, 0}, py::none());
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

  void reset_priorities() {
    locked(kBulkBytes, [&] { sink_->sampler().reset_priorities(); });
  }

  py::object priorities(py::handle ids) {
    const std::vector<Id> all = copy_of<Id>(ids, NPY_INT64);
    const auto values = locked(all.size() * 128, [&] { return sink_->priorities(all); });
    const py::object array = new_vector(values.size(), NPY_DOUBLE);
    std::copy(values.begin(), values.end(), data_of<double>(array));
    return array;
  }

  // Without a seed, it draws with the buffer's generator.
  py::object sample_compressed(size_t count, size_t n_step, double gamma, const std::string& fields,
                               py::handle seed) {
    constexpr size_t kMaxKept = size_t{16} << 20;
    Random own{seed.is_none() ? 0 : seed.cast<uint64_t>()};
    Random* generator = seed.is_none() ? nullptr : &own;
    ByteVector bytes = std::move(spare_bytes_);
    bytes.truncate(0);
    locked(count * step_bytes_ / 16, [&] {
      fastframes::sample_compressed(
          *sink_, count, {n_step, gamma}, fields,
          [&](const Byte* data, size_t size) { bytes.append(data, size); }, generator);
    });
    const py::object result = recycled_copy(bytes, pool_);
    if (bytes.size() <= kMaxKept) spare_bytes_ = std::move(bytes);
    return result;
  }

  // Returns what a read does, and the masses. It uses this buffer's fields, threads and output
  // memory, and none of its content.
  py::tuple decode(const py::tuple& parts, py::handle order_of, py::handle places,
                   const Selection& selection, uint64_t window_seed, py::handle out, Feed* feed) {
    if (!selection.offsets.empty()) throw py::value_error("a compressed batch has no offsets");
    const auto owner = std::make_shared<CompressedRows>(sink_->store());
    CompressedRows& rows = *owner;
    for (const py::handle part : parts) {
      const Borrowed borrowed(part);
      const auto bytes = borrowed.bytes();
      BlockReader in(bytes, kBatchFormat);
      const FieldOrder order = ask_order(order_of, in.get_text(), sink_->config());
      without_gil(bytes.size() >= kBulkBytes, [&] { rows.append(in, order); });
    }
    if (!places.is_none()) rows.reorder(copy_of<Id>(places, NPY_INT64));
    const auto count = static_cast<npy_intp>(rows.size());
    const Results results(returned_, sink_->config(), selection, {&count, 1}, false, out,
                          feed ? feed->pool : pool_);
    const py::object masses = new_vector(rows.size(), NPY_DOUBLE);
    Request request = results.request();
    request.window_seed = window_seed;
    Decoding frames = rows.gather(request, data_of<Byte>(masses));
    if (feed)
      return py::make_tuple(feed->submit(results.arrays(), std::move(frames), owner), masses);
    without_gil(results.nbytes() >= kBulkBytes, [&] { frames.run(); });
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

  // Without a state, the draws go on as they would have.
  void seed(py::handle state, bool is_seeded) {
    const auto given = state.is_none() ? std::nullopt : std::optional(state.cast<uint64_t>());
    locked(0, [&] { sink_->seed(given.value_or(sink_->random().state), is_seeded); });
  }

  uint64_t random_state() {
    return locked(0, [&] { return sink_->random().state; });
  }

  uint64_t draw_seed() {
    return locked(0, [&] { return sink_->random().next(); });
  }

  void clear() {
    locked(kBulkBytes, [&] { sink_->clear(); });
  }

  py::dict stats() {
    const Stats stats = locked(kBulkBytes, [&] { return Stats(sink_->store()); });
    py::list fields;
    for (const auto& [layout, frames, nbytes, narrowed, as_planes, records] : stats.fields) {
      const py::object axis = layout.axis < 0 ? py::none() : py::object(py::int_(layout.axis));
      py::dict kinds;
      for (const auto& [name, count] : records) kinds[py::str(name)] = count;
      fields.append(py::dict("stack_size"_a = layout.shape.count, "stack_axis"_a = axis,
                             "frames"_a = frames, "nbytes"_a = nbytes, "records"_a = kinds,
                             "narrowed"_a = narrowed, "video_planes"_a = as_planes));
    }
    const py::dict bytes("frames"_a = stats.frame_bytes, "columns"_a = stats.column_bytes,
                         "index"_a = stats.index_bytes, "working"_a = stats.working_bytes,
                         "priorities"_a = stats.priority_bytes);
    return py::dict("transitions"_a = stats.transitions, "episodes"_a = stats.episodes,
                    "streams"_a = stats.streams, "chunks"_a = stats.chunks, "bytes"_a = bytes,
                    "mapped"_a = stats.mapped_bytes, "fields"_a = fields);
  }

  Replay& replay() { return *sink_; }

 private:
  std::vector<Slot> updated_;
  ByteVector spare_bytes_;  // Fresh pages cost more than filling them. The GIL guards it.
};

}  // namespace fastframes
