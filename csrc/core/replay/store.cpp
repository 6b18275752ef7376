// Adding has two phases. Staging does all that can fail, and changes only what the journal can
// take back: the ends of open chunks, new chunks and streams, and rows past the end. Committing,
// which links, seals and evicts, cannot fail.
#include "replay/store.hpp"

#include <stdexcept>
#include <string>

namespace fastframes {
namespace {

const Byte* dense_row(const Source& source, size_t i, const Field& field, ByteVector& memory) {
  if (!source.strides) return source.row(i);
  Byte* dense = memory.scratch(field.size);
  source.copy_row(i, field, dense);
  return dense;
}

}  // namespace

Store::Store(const Config& config)
    : config_(config),
      rows_(config.columns),
      finders_(config.observations.begin(), config.observations.end()),
      pending_(config.observations.size()),
      workspace_{FrameEncoder(config.codec)} {}

void Store::add(const Steps& steps) {
  append(steps.count, [&] {
    for (size_t i = 0; i < steps.count; ++i) {
      if (steps.kept(i)) stage(steps, i);
    }
  });
}

void Store::append(size_t count, const std::function<void()>& stage_all) {
  for (size_t f = 0; f < finders_.size(); ++f) pending_[f].finder_before = finders_[f].state;
  try {
    journal_.reserve(count);
    stage_all();
    commit();
  } catch (...) {
    roll_back();
    journal_ = std::vector<Staged>();
    throw;
  }
  journal_.clear();
  if (journal_.capacity() > 4096) journal_ = std::vector<Staged>();
  while (rows_.size() > config_.capacity || (nbytes() > config_.max_bytes && rows_.size() > 1)) {
    evict();
  }
}

// Makes a blank row its stream's last, and enters it in the journal.
Row& Store::stage_row(Id name) {
  const Id id = rows_.end() + static_cast<Id>(journal_.size());
  Row& row = rows_.stage(id);
  Stream& stream = streams_[name];
  journal_.push_back({name, &stream, stream.last});
  row = {};
  row.to_previous = stream.last == kNoId ? 0 : static_cast<uint32_t>(id - stream.last);
  stream.last = id;
  return row;
}

// The newest row is never evicted, so its chunk must fit alone.
void Store::require_room(const Chunk& chunk, const char* what) const {
  const size_t alone = chunk.nbytes() + rows_.row_bytes() + priority_bytes() + kStreamBytes;
  if (alone > config_.max_bytes) {
    throw std::invalid_argument("max_bytes is " + std::to_string(config_.max_bytes) +
                                ", but holding " + what + " takes " + std::to_string(alone));
  }
}

void Store::stage(const Steps& steps, size_t i) {
  const Id name = steps.streams.data ? steps.streams.at<Id>(i) : static_cast<Id>(i);
  if (name < 0) {
    throw std::invalid_argument("a stream must be a non-negative integer, but is " +
                                std::to_string(name));
  }
  for (size_t f = 0; f < pending_.size(); ++f) {
    Pending& field = pending_[f];
    field.obs = dense_row(steps.obs[f], i, config_.observations[f], field.dense_obs);
    field.next_obs = dense_row(steps.next_obs[f], i, config_.observations[f], field.dense_next_obs);
    finders_[f].look(field.obs, field.next_obs);
  }

  Row& row = stage_row(name);
  row.set(Row::kTerminated, steps.terminated.data && steps.terminated.at<Byte>(i));
  row.set(Row::kTruncated, steps.truncated.data && steps.truncated.at<Byte>(i));
  row.set(Row::kFollows, continues(journal_.back()));
  Byte* to = row.columns();
  for (size_t c = 0; c < steps.columns.size(); to += config_.columns[c++].size) {
    steps.columns[c].copy_row(i, config_.columns[c], to);
  }
  stage_frames(journal_.back(), row);
  require_room(chunks_[row.chunk], "this one transition");
}

// Whether the pending step follows the stream's last.
bool Store::continues(const Staged& staged) {
  if (staged.previous == kNoId || rows_[staged.previous].ended()) return false;
  Stream& stream = *staged.stream;
  if (stream.writers.empty()) {
    const Chunk& chunk = chunks_[rows_[staged.previous].chunk];
    stream.writers.resize(pending_.size());
    for (size_t f = 0; f < pending_.size(); ++f) {
      stream.writers[f].resume(chunk.tracks[f], chunk.steps, workspace_);
    }
  }
  for (size_t f = 0; f < pending_.size(); ++f) {
    if (!stream.writers[f].ends_with(pending_[f].obs, workspace_)) return false;
  }
  return true;
}

// Each chunk repeats a stack, and each stream's oldest chunk holds frames that have been evicted.
// The sum of both is least near sqrt(8 * capacity / streams) steps.
bool Store::has_room(const Chunk& chunk) const {
  constexpr size_t kMinSteps = 8, kMaxBytes = size_t{64} << 20;
  const size_t streams = std::max<size_t>(chunks_.open_count(), 1);
  const size_t steps = chunk.steps;
  if (chunk.sealed || steps == Chunk::kMaxSteps) return false;
  if (steps >= kMinSteps && steps * steps * streams >= 8 * config_.capacity) return false;
  for (size_t f = 0; f < finders_.size(); ++f) {
    if (chunk.tracks[f].shape != finders_[f].layout().shape) return false;
  }
  const size_t bytes = chunk.frame_bytes();
  return bytes < kMaxBytes && 8 * streams * bytes < config_.max_bytes;
}

void Store::stage_frames(Staged& staged, Row& row) {
  std::vector<TrackWriter>& writers = staged.stream->writers;
  if (row.follows() && has_room(chunks_[rows_[staged.previous].chunk])) {
    row.chunk = rows_[staged.previous].chunk;
  } else {
    Chunk chunk;
    chunk.stream = staged.name;
    chunk.tracks.reserve(pending_.size());
    writers.resize(pending_.size());
    for (size_t f = 0; f < pending_.size(); ++f) {
      chunk.tracks.push_back(workspace_.encoder.new_track(finders_[f].layout()));
      writers[f].begin(chunk.tracks[f], pending_[f].obs, workspace_);
    }
    row.chunk = chunks_.insert(std::move(chunk));
  }
  Chunk& chunk = chunks_[row.chunk];
  row.step = static_cast<std::uint16_t>(chunk.steps++);
  staged.has_chunk = true;
  for (size_t f = 0; f < pending_.size(); ++f) {
    finders_[f].report(
        writers[f].append(chunk.tracks[f], chunk.steps, pending_[f].next_obs, workspace_));
  }
}

void Store::roll_back() noexcept {
  for (size_t i = journal_.size(); i-- != 0;) {
    const Staged& staged = journal_[i];
    const Row& row = rows_[rows_.end() + static_cast<Id>(i)];
    if (staged.has_chunk && row.step == 0) {
      chunks_.erase(row.chunk);
    } else if (staged.has_chunk) {
      chunks_[row.chunk].steps = row.step;
      for (Track& track : chunks_[row.chunk].tracks) track.truncate(row.step + size_t{1});
    }
    *staged.stream = {staged.previous, {}};
    if (staged.previous == kNoId) streams_.erase(staged.name);
  }
  for (size_t f = 0; f < finders_.size(); ++f) finders_[f].state = pending_[f].finder_before;
}

void Store::commit() noexcept {
  for (const Staged& staged : journal_) {
    const Id id = rows_.end();
    rows_.commit();
    const Row& row = rows_[id];
    if (row.step == 0 && staged.previous != kNoId) chunks_.seal(rows_[staged.previous].chunk);
    chunks_.recount(row.chunk);
    if (row.ended() && staged.stream->last == id) close(*staged.stream);
  }
}

void Store::close(Stream& stream) noexcept {
  stream.writers = std::vector<TrackWriter>();
  chunks_.seal(rows_[stream.last].chunk);
}

void Store::evict() noexcept {
  const Row& row = rows_[rows_.first()];
  const Chunk& chunk = chunks_[row.chunk];
  if (row.to_next == 0) streams_.erase(chunk.stream);
  if (row.step + 1u == chunk.steps) chunks_.erase(row.chunk);
  rows_.pop();
}

void Store::clear() noexcept {
  rows_.restart_at(rows_.end());
  chunks_ = Chunks();
  streams_.clear();
}

}  // namespace fastframes
