#include "wire/compressed_batch.hpp"

#include "codec/read_plan.hpp"
#include "replay/decode/windows.hpp"
#include "snapshot/track_io.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

// The arrays that come after the columns, and the size of an item of each.
enum Tail { kTerminated, kTruncated, kDiscount, kIds, kMasses, kTailCount };
constexpr size_t kTailSizes[kTailCount] = {1, 1, sizeof(float), sizeof(Id), sizeof(double)};

void put_arrays(BlockWriter& out, const Replay& replay, std::span<const Id> ids, Horizon horizon) {
  const std::vector<Field>& columns = replay.config().columns;
  std::vector<ByteVector> arrays;
  std::vector<Byte*> data;
  for (size_t i = 0; i < columns.size() + kTailCount; ++i) {
    const size_t size = i < columns.size() ? columns[i].size : kTailSizes[i - columns.size()];
    data.push_back(arrays.emplace_back(ids.size() * size).data());
  }
  Byte* const* tail = data.data() + columns.size();
  Outputs outputs;
  outputs.columns = {data.data(), columns.size()};
  outputs.terminated = tail[kTerminated];
  outputs.truncated = tail[kTruncated];
  outputs.discount = tail[kDiscount];
  outputs.ids = tail[kIds];
  gather(replay.store().content(), ids, horizon, outputs);
  const SumTree* priorities = replay.sampler().priorities();
  for (size_t i = 0; i < ids.size(); ++i) {
    store(tail[kMasses] + i * sizeof(double), priorities ? (*priorities)[ids[i]] : 1.0);
  }
  for (const ByteVector& array : arrays) out.write(array.data(), array.size());
}

void put_slices(BlockWriter& out, const Store& store, Id id, size_t n_step, Track (&slices)[2]) {
  const Rows& rows = store.rows();
  const Row& row = rows[id];
  SignalWatch unwatched;
  const Row& last = rows[end_of_return(rows, id, n_step, unwatched)];
  const size_t obs = row.step, next_obs = last.step + size_t{1};
  for (size_t f = 0; f < store.finders().size(); ++f) {
    const TrackView track = store.chunks()[row.chunk].track(f);
    const TrackView next_track = store.chunks()[last.chunk].track(f);
    if (is_in_file(track) || is_in_file(next_track)) {
      throw std::invalid_argument("a dataset gives no compressed batches");
    }
    const size_t next_start = next_track.start(next_obs);
    const bool shared = row.chunk == last.chunk &&
                        (track.plain ? next_start : track.key_at_or_before(next_start)) <=
                            track.frame_count(obs + 1);
    const size_t place = cut_slice(track, obs, shared ? next_obs : obs, slices[0]);
    const size_t next_place = shared ? place + next_start - track.start(obs)
                                     : cut_slice(next_track, next_obs, next_obs, slices[1]);
    out.put(static_cast<uint32_t>(place));
    out.put(static_cast<uint32_t>(next_place));
    out.put<Byte>(shared);
    put_track(out, slices[0].view());
    if (!shared) put_track(out, slices[1].view());
  }
}

// Reaching a frame takes a chain of cache misses. Each pass starts one link of it for many rows.
void put_frames(BlockWriter& out, const Store& store, std::span<const Id> ids, size_t n_step) {
  constexpr size_t kGroup = 64;
  const auto each_track = [&](std::span<const Id> some, auto visit) {
    for (const Id id : some) {
      const Row& row = store.rows()[id];
      const ChunkView chunk = store.chunks()[row.chunk];
      for (size_t f = 0; f < store.finders().size(); ++f) visit(chunk.track(f), row.step);
    }
  };
  const auto prefetch_slice = [](const TrackView& track, size_t observation) {
    const std::span<const Byte> bytes = bytes_to_prefetch(track, observation);
    prefetch(bytes.data(), bytes.size());
  };
  Track slices[2];
  for (size_t begin = 0; begin < ids.size(); begin += kGroup) {
    const auto group = ids.subspan(begin, std::min(kGroup, ids.size() - begin));
    for (const Id id : group) store.chunks().prefetch_header(store.rows()[id].chunk);
    each_track(group, prefetch_index);
    for (size_t i = 0; i < group.size(); ++i) {
      if (i + 1 < group.size()) each_track(group.subspan(i + 1, 1), prefetch_slice);
      put_slices(out, store, group[i], n_step, slices);
    }
  }
}

}  // namespace

void sample_compressed(Replay& replay, size_t count, Horizon horizon, const std::string& fields,
                       const BlockWriter::Sink& sink, Random* own) {
  Random& generator = own ? *own : replay.random();
  Random random = generator;
  const Draw draw = replay.sampler().transitions(random, count, 0, /*needs_next_obs=*/true);
  BlockWriter out(sink, kBatchFormat);
  out.put_text(fields);
  out.put<uint64_t>(count);
  put_arrays(out, replay, draw.ids, horizon);
  put_frames(out, replay.store(), draw.ids, horizon.n_step);
  out.finish();
  generator = random;
}

CompressedRows::CompressedRows(const Store& receiver)
    : store_(receiver), arrays_(receiver.config().columns.size() + kTailCount) {}

void CompressedRows::append(BlockReader& in, const FieldOrder& order) {
  constexpr size_t kLeastSliceBytes = 30;
  const std::vector<Field>& columns = store_.config().columns;
  const size_t fields = order.observations.size();
  const size_t count =
      in.expect(in.get<uint64_t>(), store_.rows().columns().nbytes() + fields * kLeastSliceBytes);
  const auto get_array = [&](size_t i, size_t size) {
    Byte* to = arrays_[i].extend(count * size);
    in.read(to, count * size);
    return to;
  };
  for (const size_t c : order.columns) get_array(c, columns[c].size);
  for (size_t i = 0; i < kTailCount; ++i) {
    const Byte* values = get_array(columns.size() + i, kTailSizes[i]);
    for (size_t row = 0; row < count && i <= kTruncated; ++row) {
      expect_intact(values[row] <= 1, "a flag has an unknown value");
    }
    for (size_t row = 0; row < count && i == kMasses; ++row) {
      const auto mass = load<double>(values + row * sizeof(double));
      expect_intact(mass > 0 && mass <= Sampler::kMaxWeight, "a priority is out of range");
    }
  }
  slices_.resize((size() + count) * fields);
  for (size_t left = count; left != 0; --left) {
    const size_t row = size();
    places_.push_back(static_cast<Id>(row));
    for (const size_t f : order.observations) {
      Slices& slices = slices_[row * fields + f];
      slices.obs = in.get<uint32_t>();
      slices.next_obs = in.get<uint32_t>();
      slices.shared = in.get_bool();
      expect_intact(!slices.shared || slices.obs < slices.next_obs, "a stack starts out of place");
      const LayoutFinder& finder = store_.finders()[f];
      if (!slices.shared) get_track(in, finder, slices.obs + size_t{1}, slices.tracks[0]);
      get_track(in, finder, slices.next_obs + size_t{1}, slices.tracks[!slices.shared]);
    }
  }
  in.finish();
}

void CompressedRows::reorder(std::vector<Id> places) {
  std::vector<bool> filled(size());
  bool valid = places.size() == size();
  for (size_t i = 0; valid && i < size(); ++i) {
    const auto place = static_cast<size_t>(places[i]);
    valid = place < size() && !filled[place];
    if (valid) filled[place] = true;
  }
  if (!valid) {
    throw std::invalid_argument("rows must be a permutation of range(" + std::to_string(size()) +
                                ")");
  }
  places_ = std::move(places);
}

Decoding CompressedRows::gather(const Request& request, Byte* masses) const {
  const Outputs& outputs = request.outputs;
  const Windows windows(request, 1, 1);
  Decoding decoding = list_frames(request);
  Byte* const tail[kTailCount] = {outputs.terminated, outputs.truncated, outputs.discount,
                                  outputs.ids, masses};
  const size_t columns = outputs.columns.size();
  for (size_t i = 0; i < arrays_.size(); ++i) {
    Byte* to = i < columns ? outputs.columns[i] : tail[i - columns];
    for (size_t row = 0; to && row < size(); ++row) {
      const size_t item = arrays_[i].size() / size();
      const auto place = static_cast<size_t>(places_[row]);
      const Byte* from = arrays_[i].data() + row * item;
      if (const Transform* transform = i < columns ? windows.column_transform(i) : nullptr) {
        const Window window = windows.of(*transform, place, false);
        decoding.add_bare(from, {0, to + place * transform->output_size(), window}, *transform);
      } else {
        copy_value(to + place * item, from, item);
      }
    }
  }
  for (size_t row = 0; row < size() && outputs.weight; ++row) {
    store(outputs.weight + row * sizeof(float), 1.0f);
  }
  return decoding;
}

Decoding CompressedRows::list_frames(const Request& request) const {
  const Config& config = store_.config();
  const size_t fields = config.observations.size();
  const Windows windows(request, 1, 1);
  Decoding decoding(config.threads);
  decoding.held().keep(request.transforms);
  for (size_t i = 0; i < slices_.size(); ++i) {
    const Slices& slices = slices_[i];
    const size_t f = i % fields, place = static_cast<size_t>(places_[i / fields]);
    const bool is_one_job =
        slices.shared && windows.transform(f, false) == windows.transform(f, true);
    Target targets[2];
    size_t count = 0;
    for (const bool is_next : {false, true}) {
      const Transform* transform = windows.transform(f, is_next);
      const Decoding::Shape shape(config.observations[f].size, transform);
      if (Byte* array = (is_next ? request.outputs.next_obs : request.outputs.obs)[f]) {
        targets[count++] = {is_next ? slices.next_obs : slices.obs, array + place * shape.size,
                            transform ? windows.of(*transform, place, is_next) : Window{}};
      }
      if (count == 0 || (is_one_job && !is_next)) continue;
      const Track& track = slices.tracks[is_next && !slices.shared];
      decoding.add(track.view(), {targets, std::exchange(count, 0)}, shape);
    }
  }
  return decoding;
}

}  // namespace fastframes
