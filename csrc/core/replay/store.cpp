// Adding has two phases. Staging does all that can fail, and changes only what the journal can
// take back: the ends of open chunks, new chunks, the streams' last steps, and rows past the end.
// Committing, which links, seals and evicts, cannot fail.
#include "replay/store.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

namespace fastframes {

void require_finite_reward(const Byte* reward, size_t size) {
  for (size_t at = 0; at + sizeof(float) <= size; at += sizeof(float)) {
    const auto value = load<float>(reward + at);
    if (std::isfinite(value)) continue;
    throw std::invalid_argument("reward must be finite, but is " + std::to_string(value) +
                                ". Pass 0 for a step that has none, or leave the step out");
  }
}

Store::Store(const Config& config)
    : config_(config),
      budget_(config),
      spill_(config.spill.exists() ? std::make_unique<Spill>(config.spill) : nullptr),
      content_{config, Rows(config.columns), Chunks(config.observations.size(), spill_.get())},
      finders_(config.observations.begin(), config.observations.end()),
      states_(finders_.size()),
      filler_(config, finders_, chunks_) {}

Id Store::stream_of(Id id) const {
  if (id >= rows_.end()) return journal_[static_cast<size_t>(id - rows_.end())].name;
  return chunks_[rows_[id].chunk].stream;
}

Id Store::last_of(Id name) const {
  return streams_.find(name, rows_.first(), [&](Id last) { return stream_of(last); });
}

Id Store::make_last(Id name, Id id) {
  return streams_.exchange(name, id, rows_.first(), [&](Id last) { return stream_of(last); });
}

void Store::add(const Steps& steps) {
  append(steps.count, [&] {
    for (size_t i = 0; i < steps.count; ++i) {
      if (steps.kept(i)) stage_columns(steps, i);
    }
    fill_chunks(steps);
    if (steps.is_checked) check_staged(steps);
    steps.signals.check();
  });
}

void Store::check_staged(const Steps& steps) {
  const auto some = std::span(journal_).first(std::min(journal_.size(), AddCheck::kMostSteps));
  const auto follows = [](const Staged& staged) { return staged.placing.follows; };
  if (!check_.has_doubts() && std::all_of(some.begin(), some.end(), follows)) return;
  std::vector<AddCheck::Step> listed;
  listed.reserve(some.size());
  for (const Staged& staged : some) {
    listed.push_back({staged.placing.input, rows_[staged_id(listed.size())],
                      staged.previous == kNoId ? nullptr : &rows_[staged.previous]});
  }
  check_.look(config_, chunks_, steps, listed);
}

void Store::append(size_t count, const std::function<void()>& stage_all) {
  if (content_.is_subset) throw std::invalid_argument("a dataset is read-only");
  if (spill_) chunks_.pack_leftovers();  // If the disk is still full, this add is refused.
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
  evict_to_limits();
}

// Makes a blank row its stream's last, and enters it in the journal.
Row& Store::stage_row(Id name) {
  const Id id = staged_id(journal_.size());
  Row& row = rows_.stage(id);
  const Id previous = make_last(name, id);
  journal_.push_back({name, previous});
  if (previous >= rows_.end())
    journal_[static_cast<size_t>(previous - rows_.end())].has_next = true;
  row = {};
  row.to_previous = previous == kNoId ? 0 : static_cast<uint32_t>(id - previous);
  return row;
}

// The newest row is never evicted, so its chunk must fit alone.
void Store::require_room(uint32_t slot, const char* what) const {
  const size_t alone =
      chunks_.nbytes(slot) + rows_.row_bytes() + priority_bytes() + StreamTable::kEntryBytes;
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
  row.set(Row::kNoNextObs, steps.ends_lack_next_obs && row.ended());
  if (steps.discounts.data) {
    const auto discount = steps.discounts.at<float>(i);
    if (!(discount >= 0 && discount <= 1)) {
      throw std::invalid_argument("a discount must be from 0 to 1, but is " +
                                  std::to_string(discount));
    }
    rows_.set_discount(staged_id(journal_.size() - 1), discount);
  }
  journal_.back().placing.input = i;
  Byte* to = row.columns();
  for (size_t c = 0; c < steps.columns.size(); to += config_.columns[c++].size) {
    steps.columns[c].copy_row(i, config_.columns[c], to);
  }
  if (!steps.columns.empty()) require_finite_reward(row.columns(), config_.columns[0].size);
}

// Ties a row to the chunk that its observations went into. A chunk that this add began can be
// sealed before the commit, since taking it back erases it in either form.
void Store::stage_chunk(size_t place) {
  Staged& staged = journal_[place];
  ChunkFiller::Placing& placing = staged.placing;
  const Staged* before = staged_before(staged);
  Row& row = rows_[staged_id(place)];
  row.set(Row::kFollows, placing.follows);
  row.step = static_cast<std::uint16_t>(placing.step);
  if (placing.fresh) {
    placing.fresh->stream = staged.name;
    row.chunk = chunks_.insert(placing.fresh);
    staged.has_slot = staged.in_new_chunk = true;
    if (before && before->in_new_chunk) chunks_.seal(rows_[staged.previous].chunk);
    if (staged.previous != kNoId) chunks_.recount(rows_[staged.previous].chunk);
  } else {
    row.chunk = rows_[staged.previous].chunk;
    staged.in_new_chunk = before && before->in_new_chunk;
  }
  require_room(row.chunk, "this one transition");
  chunks_.recount(row.chunk);
  if (!staged.has_next) settle_chunk(place);
}

// After a stream's last step of an add, its chunk keeps what the budget allows.
void Store::settle_chunk(size_t place) {
  const Staged& staged = journal_[place];
  const Row& row = rows_[staged_id(place)];
  const size_t rows = rows_.size() + place + 1;
  const auto may_stay_open = [&] {
    const bool replaces_one =
        staged.previous != kNoId && chunks_.open(rows_[staged.previous].chunk);
    return (replaces_one && staged.has_slot) ||
           budget_.affords_open(chunks_.open_count(), rows,
                                content_bytes(rows) + working_bytes(rows));
  };
  if (staged.in_new_chunk && (row.ended() || !may_stay_open())) {
    filler_.recycle(staged.placing.chunk->writers);
    chunks_.seal(row.chunk);
  } else if (chunks_.cached_bytes() > staged_working_allowance() / 8 * 7) {
    filler_.recycle(staged.placing.chunk->writers);
    chunks_.recount(row.chunk);
  }
}

void Store::roll_back() noexcept {
  for (size_t i = journal_.size(); i-- != 0;) {
    const Staged& staged = journal_[i];
    const ChunkFiller::Placing& placing = staged.placing;
    if (staged.has_slot) {
      chunks_.erase(rows_[staged_id(i)].chunk);
    } else if (placing.chunk && !placing.fresh && !staged.in_new_chunk) {
      placing.chunk->steps = placing.step;
      for (Track& track : placing.chunk->tracks) track.truncate(placing.step + size_t{1});
    }
    if (rows_.holds(staged.previous)) {
      const uint32_t slot = rows_[staged.previous].chunk;
      if (Chunk* chunk = chunks_.open(slot)) chunk->writers.clear();
      chunks_.recount(slot);
    }
    streams_.replace(staged.name, staged_id(i), staged.previous);
  }
}

void Store::commit() noexcept {
  for (size_t f = 0; f < finders_.size(); ++f) finders_[f].state = states_[f];
  for (const Staged& staged : journal_) {
    const Row& row = rows_[rows_.end()];
    rows_.commit();
    if (staged.has_slot && staged.previous != kNoId) chunks_.seal(rows_[staged.previous].chunk);
    if (row.ended()) chunks_.seal(row.chunk);
  }
}

void Store::evict() noexcept {
  const Row& row = rows_[rows_.first()];
  const ChunkView chunk = chunks_[row.chunk];
  if (row.to_next == 0) streams_.replace(chunk.stream, rows_.first(), kNoId);
  if (row.step + 1u == chunk.steps) chunks_.erase(row.chunk);
  rows_.pop();
}

void Store::evict_to_limits() noexcept {
  while (rows_.size() > config_.capacity || (rows_.size() > 1 && is_over_max_bytes())) evict();
  // Writers are kept up to seven eighths of what is allowed, so that this is seldom needed.
  const size_t allowed = working_allowance(rows_.size());
  if (chunks_.cached_bytes() > allowed) chunks_.drop_writers(allowed / 8 * 7);
}

void Store::clear() noexcept {
  rows_.restart_at(rows_.end());
  chunks_ = Chunks(finders_.size(), spill_.get());
  streams_ = StreamTable();
  check_ = AddCheck();
}

}  // namespace fastframes
