// Adding has two phases. Staging does all that can fail, and changes only what the journal can
// take back: the ends of open chunks, new chunks and streams, and rows past the end. Committing,
// which links, seals and evicts, cannot fail.
#include "replay/store.hpp"

#include <stdexcept>
#include <string>

namespace fastframes {

Store::Store(const Config& config)
    : config_(config),
      rows_(config.columns),
      finders_(config.observations.begin(), config.observations.end()),
      states_(finders_.size()),
      filler_(config, finders_, chunks_) {}

void Store::add(const Steps& steps) {
  append(steps.count, [&] {
    for (size_t i = 0; i < steps.count; ++i) {
      if (steps.kept(i)) stage_columns(steps, i);
    }
    fill_chunks(steps);
    Id id = rows_.end();
    for (Staged& staged : journal_) stage_chunk(staged, rows_[id++]);
  });
}

void Store::append(size_t count, const std::function<void()>& stage_all) {
  for (size_t f = 0; f < finders_.size(); ++f) states_[f] = finders_[f].state;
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

void Store::stage_columns(const Steps& steps, size_t i) {
  const Id name = steps.streams.data ? steps.streams.at<Id>(i) : static_cast<Id>(i);
  if (name < 0) {
    throw std::invalid_argument("a stream must be a non-negative integer, but is " +
                                std::to_string(name));
  }
  Row& row = stage_row(name);
  row.set(Row::kTerminated, steps.terminated.data && steps.terminated.at<Byte>(i));
  row.set(Row::kTruncated, steps.truncated.data && steps.truncated.at<Byte>(i));
  journal_.back().placing.input = i;
  Byte* to = row.columns();
  for (size_t c = 0; c < steps.columns.size(); to += config_.columns[c++].size) {
    steps.columns[c].copy_row(i, config_.columns[c], to);
  }
}

// Ties a row to the chunk that its observations went into.
void Store::stage_chunk(Staged& staged, Row& row) {
  const ChunkFiller::Placing& placing = staged.placing;
  row.set(Row::kFollows, placing.follows);
  row.step = static_cast<std::uint16_t>(placing.step);
  if (placing.fresh) {
    placing.fresh->stream = staged.name;
    row.chunk = chunks_.insert(placing.fresh);
    staged.has_slot = true;
  } else {
    row.chunk = rows_[staged.previous].chunk;
  }
  require_room(*placing.chunk, "this one transition");
}

void Store::roll_back() noexcept {
  for (size_t i = journal_.size(); i-- != 0;) {
    const Staged& staged = journal_[i];
    const Row& row = rows_[rows_.end() + static_cast<Id>(i)];
    if (staged.has_slot) {
      chunks_.erase(row.chunk);
    } else if (Chunk* chunk = staged.placing.chunk; chunk && !staged.placing.fresh) {
      chunk->steps = staged.placing.step;
      for (Track& track : chunk->tracks) track.truncate(chunk->steps + size_t{1});
    }
    *staged.stream = {staged.previous, {}};
    if (staged.previous == kNoId) streams_.erase(staged.name);
  }
}

void Store::commit() noexcept {
  for (size_t f = 0; f < finders_.size(); ++f) finders_[f].state = states_[f];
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
