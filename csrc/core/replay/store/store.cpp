// Adding has two phases. Staging does all that can fail, and changes only what the journals can
// take back: the frames, the streams' last steps, and rows past the end. Committing, which links,
// seals and evicts, cannot fail.
#include "replay/store/store.hpp"

#include <stdexcept>
#include <string>

#include "support/errors.hpp"

namespace fastframes {

Id stream_of_step(const Steps& steps, size_t i) {
  const Id stream = steps.streams.data ? steps.streams.at<Id>(i) : static_cast<Id>(i);
  if (stream < 0) {
    throw std::invalid_argument("a stream must be a non-negative integer, but is " +
                                std::to_string(stream));
  }
  return stream;
}

float fill_row(const Steps& steps, size_t i, const Config& config, Row& row, Byte* columns) {
  row.set(Row::kTerminated, steps.terminated.data && steps.terminated.at<Byte>(i));
  row.set(Row::kTruncated, steps.truncated.data && steps.truncated.at<Byte>(i));
  row.set(Row::kNoNextObs, steps.ends_lack_next_obs && row.ended());
  const float discount = steps.discounts.data ? steps.discounts.at<float>(i) : 1;
  if (!(discount >= 0 && discount <= 1)) {
    throw std::invalid_argument("a discount must be from 0 to 1, but is " +
                                std::to_string(discount));
  }
  Byte* to = columns;
  for (size_t c = 0; c < steps.columns.size(); to += config.columns[c++].size) {
    steps.columns[c].copy_row(i, config.columns[c], to);
  }
  if (!steps.columns.empty()) require_finite_reward(columns, config.columns[0].size);
  return discount;
}

Store::Store(const Config& config)
    : frames_(config), rows_(Columns(config.columns)), content_{config, rows_, frames_.chunks()} {}

Id Store::stream_of(Id id) const {
  if (id >= rows_.end()) return journal_[static_cast<size_t>(id - rows_.end())].stream;
  return chunks()[rows_[id].chunk].stream;
}

Id Store::last_of(Id stream) const {
  return streams_.find(stream, rows_.first(), [&](Id last) { return stream_of(last); });
}

Id Store::make_last(Id stream, Id id) {
  return streams_.exchange(stream, id, rows_.first(), [&](Id last) { return stream_of(last); });
}

template <class StageAll>
void Store::append(size_t count, StageAll stage_all) {
  try {
    journal_.reserve(count);
    frames_.begin(count);
    stage_all();
  } catch (...) {
    frames_.roll_back();
    for (size_t i = journal_.size(); i-- != 0;) {
      streams_.replace(journal_[i].stream, staged_id(i), journal_[i].previous);
    }
    journal_ = std::vector<Staged>();
    throw;
  }
  frames_.commit();
  for (size_t i = 0; i < journal_.size(); ++i) rows_.commit();
  journal_.clear();
  if (journal_.capacity() > 4096) journal_ = std::vector<Staged>();
  while (rows_.size() > config().capacity ||
         (rows_.size() > 1 && frames_.is_over_max_bytes(load()))) {
    evict();
  }
  frames_.trim_writers(load());
}

// Makes a blank row its stream's last, and enters it in the journal.
Row& Store::stage_row(Id stream) {
  const Id id = staged_id(journal_.size());
  Row& row = rows_.stage(id);
  const Id previous = make_last(stream, id);
  journal_.push_back({stream, previous});
  row = {};
  row.to_previous = previous == kNoId ? 0 : static_cast<uint32_t>(id - previous);
  return row;
}

void Store::add(const Steps& steps) {
  rows_.require_writable();
  append(steps.count, [&] {
    for (size_t i = 0; i < steps.count; ++i) {
      if (steps.kept(i)) stage_step(steps, i);
    }
    frames_.encode(steps, load());
    for (size_t i = 0; i < journal_.size(); ++i) {
      Row& row = rows_[staged_id(i)];
      const auto [chunk, step] = frames_.place_of(i);
      row.chunk = chunk;
      row.step = step;
      row.set(Row::kFollows, frames_.follows(i));
    }
    if (steps.is_checked) check_staged(steps);
    steps.signals.check();
  });
}

void Store::stage_step(const Steps& steps, size_t i) {
  const Id stream = stream_of_step(steps, i);
  Row& row = stage_row(stream);
  journal_.back().input = i;
  const float discount = fill_row(steps, i, config(), row, row.payload());
  if (discount != 1) rows_.set_discount(staged_id(journal_.size() - 1), discount);

  FrameStore::Before before;
  if (const Id previous = journal_.back().previous; previous != kNoId) {
    before.has_ended = rows_[previous].ended();
    if (previous < rows_.end()) before.chunk = rows_[previous].chunk;
    if (previous >= rows_.end()) before.staged = static_cast<size_t>(previous - rows_.end());
  }
  frames_.stage(stream, i, before, row.ended());
}

void Store::check_staged(const Steps& steps) {
  const size_t count = std::min(journal_.size(), AddCheck::kMostSteps);
  size_t following = 0;
  while (following < count && frames_.follows(following)) ++following;
  if (following == count && !check_.has_doubts()) return;
  std::vector<AddCheck::Step> listed;
  listed.reserve(count);
  for (const auto& [stream, previous, input] : std::span(journal_).first(count)) {
    listed.push_back(
        {input, rows_[staged_id(listed.size())], previous == kNoId ? nullptr : &rows_[previous]});
  }
  check_.look(config(), chunks(), steps, listed);
}

void Store::adopt(const Packet& packet, Id unbroken_from) {
  rows_.require_writable();
  append(packet.steps.size(), [&] {
    uint32_t chunks_taken = 0;
    for (size_t i = 0; i < packet.steps.size(); ++i) {
      join_adopted(stage_encoded(packet, i, chunks_taken), unbroken_from);
    }
  });
}

void Store::take_stored(const Packet& packet) {
  append(packet.steps.size(), [&] {
    uint32_t chunks_taken = 0;
    for (size_t i = 0; i < packet.steps.size(); ++i) {
      Row& row = stage_encoded(packet, i, chunks_taken);
      const Id previous = journal_.back().previous;
      if (previous == kNoId || rows_[previous].ended())
        row.set(Row::kFollows | Row::kAfterGap, false);
    }
  });
}

Row& Store::stage_encoded(const Packet& packet, size_t i, uint32_t& chunks_taken) {
  const Packet::Step& step = packet.steps[i];
  const auto [stream, steps] = packet.chunks[step.chunk];
  Row& row = stage_row(stream);
  const Id previous = journal_.back().previous;
  row.step = step.step;
  row.flags = step.flags;
  rows_.set_discount(staged_id(i), step.discount);
  const size_t column_bytes = rows_.columns().stored_bytes();
  copy_value(row.payload(), packet.columns.data() + i * column_bytes, column_bytes);
  if (step.chunk < chunks_taken) {
    row.chunk = rows_[previous].chunk;
  } else {
    const size_t fields = finders().size();
    const std::span extents(packet.extents);
    row.chunk = frames_.stage_chunk(
        stream, steps, std::span(packet.tracks).subspan(step.chunk * fields, fields),
        extents.empty() ? extents : extents.subspan(step.chunk * fields, fields),
        rows_.holds(previous) ? rows_[previous].chunk : FrameStore::kNoChunk, load());
    ++chunks_taken;
  }
  return row;
}

// A writer keeps nothing from one packet to the next, so here the bytes are compared.
void Store::join_adopted(Row& row, Id unbroken_from) {
  const Id previous = journal_.back().previous;
  if (previous == kNoId && unbroken_from == kNoId) return;
  if (previous < unbroken_from || rows_[previous].ended()) {
    row.set(Row::kFollows, false);
    if (previous != kNoId && !rows_[previous].ended()) row.set(Row::kAfterGap, true);
  } else if (previous < rows_.end()) {
    try {
      row.set(Row::kFollows, frames_.leads_to(place_of(rows_[previous]), place_of(row)));
    } catch (const FormatError&) {
      refuse_damaged("a frame where it joins the packet before does not decode");
    }
  }
}

void Store::evict() noexcept {
  const Row& row = rows_[rows_.first()];
  if (row.to_next == 0) streams_.replace(chunks()[row.chunk].stream, rows_.first(), kNoId);
  frames_.release(place_of(row));
  rows_.pop();
}

void Store::clear() noexcept {
  rows_.restart_at(rows_.end());
  frames_.clear();
  streams_ = StreamTable();
  check_ = AddCheck();
}

}  // namespace fastframes
