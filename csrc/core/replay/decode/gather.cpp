#include "replay/decode/gather.hpp"

#include "replay/decode/job_lister.hpp"
#include "replay/sample/walks.hpp"

namespace fastframes {
namespace {

template <class T>
void put(Byte* array, size_t row, T value) {
  if (array) store(array + row * sizeof(T), value);
}

void zero_row(std::span<Byte* const> arrays, const std::vector<Field>& fields, size_t row) {
  for (size_t f = 0; f < arrays.size(); ++f) {
    if (arrays[f]) std::memset(arrays[f] + row * fields[f].size, 0, fields[f].size);
  }
}

// Has the disk read all values that a batch needs side by side, and not one fault at a time.
void ask_for_columns(const Rows& rows, std::span<const Id> ids, const Outputs& outputs) {
  const auto columns = rows.columns().all();
  for (size_t c = 0; c < outputs.columns.size(); ++c) {
    if (!outputs.columns[c] || !columns[c].is_in_file) continue;
    rows.columns().prepare();
    if (!MappedFile::disk_was_read_lately()) return;
    for (const Id id : ids) {
      if (id != kNoId) Columns::ask_for(columns[c], rows.stored(id));
    }
  }
}

class RowGatherer {
 public:
  RowGatherer(const Content& content, Horizon horizon, const Outputs& outputs, SignalWatch signals)
      : content_(content),
        columns_(content.rows.columns().all()),
        horizon_(horizon),
        out_(outputs),
        signals_(signals),
        wants_obs_(Outputs::wants_any(out_.obs)),
        wants_next_obs_(Outputs::wants_any(out_.next_obs)),
        rewards_(out_.columns.empty() ? nullptr : out_.columns[0]) {
    if (!wants_next_obs_ && !rewards_ && !out_.terminated && !out_.truncated && !out_.discount) {
      horizon_.n_step = 1;
    }
    if (horizon_.n_step == 1) return;
    require_own_streams(content.rows);
    returns_.resize(content.config.columns[0].size / sizeof(float));
  }

  // Writes all but the observations, and lists those.
  std::vector<Read> run(std::span<const Id> ids) {
    constexpr size_t kAhead = 16;
    std::vector<Read> reads((size_t{wants_obs_} + wants_next_obs_) * ids.size());
    Read* end = reads.data();
    for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) prefetch_row(ids[i]);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) prefetch_row(ids[i + kAhead]);
      put(out_.ids, i, ids[i]);
      put(out_.mask, i, ids[i] != kNoId);
      ids[i] == kNoId ? pad(i) : write(ids[i], i, end);
    }
    reads.resize(static_cast<size_t>(end - reads.data()));
    return reads;
  }

 private:
  void prefetch_row(Id id) const {
    if (id == kNoId) return;
    prefetch(reinterpret_cast<const Byte*>(&content_.rows[id]),
             std::min<size_t>(content_.rows.nbytes_each(), 128));
  }

  void pad(size_t i) const {
    zero_row(out_.obs, content_.config.observations, i);
    zero_row(out_.next_obs, content_.config.observations, i);
    zero_row(out_.columns, content_.config.columns, i);
    for (Byte* flags : {out_.terminated, out_.truncated, out_.is_first, out_.open_end})
      put(flags, i, false);
    put(out_.discount, i, 0.0f);
  }

  void write(Id id, size_t i, Read*& reads) {
    const Row& first = content_.rows[id];
    const Byte* stored = content_.rows.stored(first);
    for (size_t c = 0; c < out_.columns.size(); ++c) {
      const Columns::Column& column = columns_[c];
      if (out_.columns[c]) Columns::copy(column, stored, out_.columns[c] + i * column.size);
    }
    double discount = horizon_.gamma * content_.rows.discount(id);
    const Row& last = horizon_.n_step > 1 ? sum_rewards(id, i, discount) : first;
    const bool terminated = last.flags & Row::kTerminated;
    put(out_.terminated, i, terminated);
    put(out_.truncated, i, (last.flags & Row::kTruncated) != 0);
    put(out_.discount, i, terminated ? 0.0f : static_cast<float>(discount));
    put(out_.is_first, i, !first.follows());
    put(out_.open_end, i, last.is_open_end());
    if (wants_obs_) *reads++ = {first.chunk, first.step, false, i};
    if (wants_next_obs_)
      *reads++ = {last.chunk, static_cast<std::uint16_t>(last.step + 1), true, i};
    if (wants_obs_ || wants_next_obs_) content_.chunks.prefetch_slot(first.chunk);
  }

  // Sums in double precision, and returns the last step.
  const Row& sum_rewards(Id id, size_t i, double& discount) {
    const Rows& rows = content_.rows;
    const auto reward = [&](size_t k) { return load<float>(rows.stored(id) + k * sizeof(float)); };
    for (size_t k = 0; k < returns_.size(); ++k) returns_[k] = reward(k);
    for (size_t taken = 1; taken < horizon_.n_step; ++taken) {
      const Id next = rows.next_in_return(id);
      if (next == kNoId) break;
      id = next;
      for (size_t k = 0; k < returns_.size(); ++k) returns_[k] += discount * reward(k);
      discount *= horizon_.gamma * rows.discount(id);
      if (discount < std::numeric_limits<double>::min()) discount = 0;  // Subnormals are slow.
      signals_.check_now_and_then();
    }
    for (size_t k = 0; k < returns_.size(); ++k) {
      put(rewards_, i * returns_.size() + k, static_cast<float>(returns_[k]));
    }
    return rows[id];
  }

  const Content& content_;
  const std::span<const Columns::Column> columns_;
  Horizon horizon_;
  const Outputs out_;  // a copy, which the bytes that are written cannot alias
  SignalWatch signals_;
  const bool wants_obs_, wants_next_obs_;
  Byte* const rewards_;
  std::vector<double> returns_;
};

// The offsets of `next_obs` count along the episode's observations, from the one that ends the
// return. So the one before the first step's is that step's `obs`.
std::vector<Read> shifted_next_obs(const Rows& rows, std::span<const Id> ids, size_t n_step,
                                   const Shifted& group, SignalWatch signals) {
  if (n_step > 1) require_own_streams(rows);
  std::vector<Id> ends;
  ends.reserve(ids.size());
  for (const Id id : ids) ends.push_back(end_of_return(rows, id, n_step, signals));
  std::vector<Read> reads;
  reads.reserve(ids.size() * group.offsets.size());
  for (const auto [id, missing] : shifted_from(rows, ends, group.offsets, signals)) {
    const Row& row = rows[id];
    const bool is_first_obs = missing < 0;
    put(group.padded, reads.size(), is_first_obs ? missing < -1 : missing > 0 || row.is_open_end());
    reads.push_back(
        {row.chunk, static_cast<std::uint16_t>(row.step + !is_first_obs), true, reads.size()});
  }
  return reads;
}

std::vector<Id> shifted_steps(const Rows& rows, std::span<const Id> ids, const Shifted& group,
                              SignalWatch signals) {
  std::vector<Id> steps;
  steps.reserve(ids.size() * group.offsets.size());
  for (const auto [id, missing] : shifted_from(rows, ids, group.offsets, signals)) {
    put(group.padded, steps.size(), missing != 0);
    steps.push_back(id);
  }
  return steps;
}

}  // namespace

Decoding gather(const Content& content, std::span<const Id> ids, Horizon horizon,
                const Request& request) {
  Decoding decoding(content.config.threads);
  const auto list = [&](const std::vector<Read>& reads, const Outputs& outputs) {
    JobLister(content, outputs, request.is_deferred, decoding).run(reads);
  };
  // With one call, the gatherer is inlined and its members stay in registers.
  const auto read = [&](std::span<const Id> some, Horizon reach, const Outputs& outputs) {
    if (content.rows.columns().bytes_in_file() != 0) ask_for_columns(content.rows, some, outputs);
    list(RowGatherer(content, reach, outputs, request.signals).run(some), outputs);
  };
  read(ids, horizon, request.outputs);
  for (const Shifted& group : request.shifted) {
    if (Outputs::wants_any(group.outputs.next_obs)) {
      list(shifted_next_obs(content.rows, ids, horizon.n_step, group, request.signals),
           group.outputs);
    } else {
      read(shifted_steps(content.rows, ids, group, request.signals), {1, horizon.gamma},
           group.outputs);
    }
  }
  if (request.is_deferred) return decoding;
  decoding.run();
  return Decoding();
}

}  // namespace fastframes
