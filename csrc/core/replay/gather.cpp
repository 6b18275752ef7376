#include "replay/gather.hpp"

#include <atomic>

#include "codec/track_reader.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {
namespace {

// Less output than this is written before another thread has woken.
constexpr size_t kBytesPerThread = size_t{512} << 10;
// Output of this size is written around the cache, which saves reading each line first.
constexpr size_t kUncachedBytes = size_t{6} << 20;
constexpr size_t kMaxReadsPerTask = 128;

// One observation to decode.
struct Read {
  const Chunk* chunk;
  uint32_t observation;
  bool is_next;
  size_t row;
};

template <class T>
void put(Byte* array, size_t row, T value) {
  if (array) store(array + row * sizeof(T), value);
}

void zero_row(std::span<Byte* const> arrays, const std::vector<Field>& fields, size_t row) {
  for (size_t f = 0; f < arrays.size(); ++f) {
    if (fields[f].size != 0) std::memset(arrays[f] + row * fields[f].size, 0, fields[f].size);
  }
}

class RowGatherer {
 public:
  RowGatherer(const Store& store, Horizon horizon, const Outputs& outputs)
      : store_(store),
        horizon_(horizon),
        out_(outputs),
        returns_(horizon.n_step > 1 ? store.config().columns[0].size / sizeof(float) : 0) {}

  // Writes all but the observations, and lists those.
  std::vector<Read> run(std::span<const Id> ids) {
    constexpr size_t kAhead = 16;
    std::vector<Read> reads;
    reads.reserve(2 * ids.size());
    for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) prefetch_row(ids[i]);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) prefetch_row(ids[i + kAhead]);
      put(out_.ids, i, ids[i]);
      put(out_.mask, i, ids[i] != kNoId);
      ids[i] == kNoId ? pad(i) : write(ids[i], i, reads);
    }
    return reads;
  }

 private:
  void prefetch_row(Id id) const {
    if (id == kNoId) return;
    prefetch(reinterpret_cast<const Byte*>(&store_.rows()[id]),
             std::min<size_t>(store_.rows().row_bytes(), 128));
  }

  void pad(size_t i) const {
    zero_row(out_.obs, store_.config().observations, i);
    zero_row(out_.next_obs, store_.config().observations, i);
    zero_row(out_.columns, store_.config().columns, i);
    for (Byte* flags : {out_.terminated, out_.truncated, out_.is_first}) put(flags, i, false);
    put(out_.discount, i, 0.0f);
  }

  void write(Id id, size_t i, std::vector<Read>& reads) {
    const Row& first = store_.rows()[id];
    const Byte* from = first.columns();
    for (size_t c = 0; c < out_.columns.size(); ++c) {
      const size_t size = store_.config().columns[c].size;
      copy_value(out_.columns[c] + i * size, from, size);
      from += size;
    }
    double discount = horizon_.gamma;
    const Row& last = horizon_.n_step > 1 ? sum_rewards(id, i, discount) : first;
    const bool terminated = last.flags & Row::kTerminated;
    put(out_.terminated, i, terminated);
    put(out_.truncated, i, (last.flags & Row::kTruncated) != 0);
    put(out_.discount, i, terminated ? 0.0f : static_cast<float>(discount));
    put(out_.is_first, i, !first.follows());
    const Chunks& chunks = store_.chunks();
    if (!out_.obs.empty()) reads.push_back({&chunks[first.chunk], first.step, false, i});
    if (!out_.next_obs.empty()) reads.push_back({&chunks[last.chunk], last.step + 1u, true, i});
  }

  // Sums in double precision, and returns the last step.
  const Row& sum_rewards(Id id, size_t i, double& discount) {
    const Rows& rows = store_.rows();
    const auto reward = [&](size_t k) {
      return load<float>(rows[id].columns() + k * sizeof(float));
    };
    for (size_t k = 0; k < returns_.size(); ++k) returns_[k] = reward(k);
    for (size_t taken = 1; taken < horizon_.n_step; ++taken) {
      const Id next = rows.next(id, Within::kEpisode);
      if (next == kNoId) break;
      id = next;
      for (size_t k = 0; k < returns_.size(); ++k) returns_[k] += discount * reward(k);
      discount *= horizon_.gamma;
    }
    for (size_t k = 0; k < returns_.size() && !out_.columns.empty(); ++k) {
      put(out_.columns[0], i * returns_.size() + k, static_cast<float>(returns_[k]));
    }
    return rows[id];
  }

  const Store& store_;
  Horizon horizon_;
  const Outputs& out_;
  std::vector<double> returns_;
};

// Reaching a frame takes a chain of cache misses: chunk, track, index, page. Each pass starts one
// link of it for all reads, so that they overlap.
void decode(std::span<const Read> reads, size_t f, size_t size, const Outputs& out,
            TrackReader& reader) {
  for (const Read& read : reads) {
    prefetch(reinterpret_cast<const Byte*>(&read.chunk->tracks[f]), sizeof(Track));
  }
  for (const auto stage : {TrackReader::prefetch_index, TrackReader::prefetch_page}) {
    for (const Read& read : reads) {
      if (!read.is_next || out.obs.empty()) stage(read.chunk->tracks[f], read.observation);
    }
  }
  Target targets[kMaxReadsPerTask];
  for (size_t i = 0; i < reads.size();) {
    const Chunk* chunk = reads[i].chunk;
    size_t count = 0;
    do {
      const Read& read = reads[i++];
      targets[count++] = {read.observation,
                          (read.is_next ? out.next_obs : out.obs)[f] + read.row * size};
    } while (i < reads.size() && reads[i].chunk == chunk &&
             reads[i].observation >= reads[i - 1].observation);
    if (i < reads.size()) {
      reader.prefetch_frames(reads[i].chunk->tracks[f], reads[i].observation);
    }
    reader.read(chunk->tracks[f], {targets, count});
  }
}

}  // namespace

DecodePlan::DecodePlan(const Config& config, size_t reads) {
  size_t bytes = 0;
  for (const Field& field : config.observations) bytes += field.size * reads;
  threads = threads_for(std::min(bytes / kBytesPerThread, (reads + 1) / 2), config.threads);
  bypass_cache = bytes >= kUncachedBytes;
}

void gather(const Store& store, std::span<const Id> ids, Horizon horizon, const Outputs& outputs) {
  const std::vector<Read> reads = RowGatherer(store, horizon, outputs).run(ids);
  const std::vector<Field>& fields = store.config().observations;
  const DecodePlan plan(store.config(), reads.size());
  const size_t threads = plan.threads;
  // An even number of reads keeps `obs` and `next_obs` together.
  const size_t task =
      threads > 1 ? std::clamp<size_t>(reads.size() / threads / 8 * 2, 2, kMaxReadsPerTask / 4)
                  : kMaxReadsPerTask;
  std::atomic<size_t> taken = 0;
  share_work(threads, [&] {
    TrackReader reader(plan.bypass_cache);
    for (size_t begin; (begin = taken.fetch_add(task)) < reads.size();) {
      const std::span part(reads.data() + begin, std::min(task, reads.size() - begin));
      for (size_t f = 0; f < fields.size(); ++f) decode(part, f, fields[f].size, outputs, reader);
    }
  });
}

}  // namespace fastframes
