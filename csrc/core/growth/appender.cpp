// A call stages its steps, writes what is due, and publishes last. Until then, all can be taken
// back: the frames by their own journal, the streams by ours, and the file by cutting it.
#include "growth/appender.hpp"

#include "codec/track_reader.hpp"
#include "replay/store/stream_names.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

Config for_appending(Config config) {
  return {.observations = std::move(config.observations),
          .columns = std::move(config.columns),
          .capacity = kMaxHeld,
          .threads = config.threads,
          .packs_chunks = false};
}

// Nothing is held beside the open chunks, so they may spend on speed as a large buffer would.
constexpr FrameStore::Load kLoad{size_t{1} << 24, 0, 0, 0};

// A track that has grown this large gets all the room that it can need.
constexpr size_t kLargeTrack = size_t{1} << 20;

size_t room_for(const Field& field) {
  return std::clamp(65 * field.size, size_t{4} << 20, (size_t{64} << 20) + 2 * field.size);
}

}  // namespace

Appender::Appender(Config config, std::string fields, TextFields text_fields,
                   std::shared_ptr<EntryLog> log)
    : config_(for_appending(std::move(config))),
      fields_(std::move(fields)),
      text_fields_(std::move(text_fields)),
      log_(std::move(log)),
      no_steps_(config_),
      frames_(config_),
      spare_(config_.observations.size()),
      simplified_(config_.observations.size()) {}

template <class Work>
void Appender::transact(Work work) {
  const uint64_t cursor = log_->cursor();
  places_.clear();
  next_place_ = log_->published().steps;
  try {
    work();
    if (next_place_ > kMaxHeld) {
      throw std::invalid_argument("a file holds at most " + std::to_string(kMaxHeld) + " steps");
    }
    if (!runs_.empty()) log_->publish(runs_, fields_, "");
  } catch (...) {
    roll_back(cursor);
    throw;
  }
  commit();
}

void Appender::commit() noexcept {
  frames_.commit();
  for (const uint32_t slot : finished_chunks_) drop_chunk(slot);
  for (Touched& touched : journal_) {
    Stream& stream = *touched.stream;
    const Progress& now = stream.progress;
    stream.touched = kNone;
    stream.piece.commit();
    if (touched.last_staged != kNone) stream.ending = std::move(touched.ending);
    if (now.has_chunk) make_room(now.last->chunk);
    // AddCheck asks whether the first few environments of a vector have just ended.
    const bool is_kept = static_cast<uint64_t>(now.run.stream) < AddCheck::kMostSteps;
    if (now.last->ended() && !is_kept) streams_.erase(Id{now.run.stream});
  }
  journal_.clear(), staged_.clear(), runs_.clear(), finished_chunks_.clear();
}

void Appender::roll_back(uint64_t cursor) noexcept {
  frames_.roll_back();
  log_->rewind(cursor);
  for (Touched& touched : journal_) {
    Stream& stream = *touched.stream;
    stream.progress = touched.before;
    stream.touched = kNone;
    if (touched.piece) stream.piece = std::move(*touched.piece);
    stream.piece.roll_back();
    if (!stream.progress.last) streams_.erase(Id{stream.progress.run.stream});
  }
  journal_.clear(), staged_.clear(), runs_.clear(), finished_chunks_.clear(), places_.clear();
}

Appender::Touched& Appender::touch(Id name) {
  Stream& stream = streams_[name];
  stream.progress.run.stream = name;
  if (stream.touched == kNone) {
    journal_.push_back({&stream, stream.progress});
    stream.touched = journal_.size() - 1;
  }
  return journal_[stream.touched];
}

Id Appender::add(const Steps& steps) {
  transact([&] {
    frames_.begin(steps.count);
    columns_.truncate(0);
    for (size_t i = 0; i < steps.count; ++i) {
      if (steps.kept(i)) stage(steps, i);
    }
    frames_.encode(steps, kLoad);
    for (size_t i = 0; i < staged_.size(); ++i) {
      Row& row = staged_[i].row;
      const auto [chunk, step] = frames_.place_of(i);
      row.chunk = chunk;
      row.step = step;
      row.set(Row::kFollows, frames_.follows(i));
    }
    if (steps.is_checked) check_staged(steps);
    steps.signals.check();
    places_.assign(staged_.size(), kNoId);
    for (size_t i = 0; i < staged_.size(); ++i) store_staged(steps, i);
    for (Touched& touched : journal_) {
      Stream& stream = *touched.stream;
      if (stream.piece.steps() == 0) continue;
      const uint64_t before = log_->cursor();
      stream.piece.write_some(*log_, tracks_of(stream, false));
      if (log_->cursor() != before) stream.progress.reach = log_->cursor();
    }
  });
  return places_.empty() ? kNoId : places_[0];
}

void Appender::stage(const Steps& steps, size_t input) {
  const Id name = stream_of_step(steps, input);
  Touched& touched = touch(name);
  Row row{};
  const float discount =
      fill_row(steps, input, config_, row, columns_.extend(no_steps_.rows().columns().nbytes()));
  FrameStore::Before before;
  if (touched.last_staged != kNone) {
    before = {.staged = touched.last_staged, .has_ended = staged_[touched.last_staged].row.ended()};
  } else if (touched.before.has_chunk) {
    before = {.chunk = touched.before.last->chunk};
  }
  staged_.push_back({touched.stream->touched, input, touched.last_staged, row, discount});
  touched.last_staged = staged_.size() - 1;
  frames_.stage(name, input, before, row.ended());
}

void Appender::check_staged(const Steps& steps) {
  const auto some = std::span(staged_).first(std::min(staged_.size(), AddCheck::kMostSteps));
  const auto follows = [](const Staged& staged) { return staged.row.follows(); };
  if (std::all_of(some.begin(), some.end(), follows) && !check_.has_doubts()) return;
  std::vector<AddCheck::Step> listed;
  for (const Staged& staged : some) {
    const std::optional<Row>& last = journal_[staged.touched].before.last;
    const Row* earlier = last ? &*last : nullptr;
    listed.push_back({staged.input, staged.row,
                      staged.previous == kNone ? earlier : &staged_[staged.previous].row});
  }
  check_.look(config_, frames_.chunks(), steps, listed);
}

void Appender::store_staged(const Steps& steps, size_t place) {
  const Staged& staged = staged_[place];
  Touched& touched = journal_[staged.touched];
  Stream& stream = *touched.stream;
  Progress& progress = stream.progress;
  if (progress.has_chunk && progress.last->chunk != staged.row.chunk) {
    if (stream.piece.steps() != 0) finish_piece(touched, tracks_of(stream, true));
    finished_chunks_.push_back(progress.last->chunk);
  }
  if (!texts_.empty()) note_texts(steps, staged.input, stream.piece);
  const size_t size = no_steps_.rows().columns().nbytes();
  add_row(touched, staged.row, staged.discount, columns_.data() + place * size, place);
  progress.has_chunk = !staged.row.ended();
  if (progress.has_chunk) return;
  finish_piece(touched, tracks_of(stream, true));
  finished_chunks_.push_back(staged.row.chunk);
  end_run(touched);
}

void Appender::note_texts(const Steps& steps, size_t input, OpenPiece& piece) {
  const auto note = [&](const Source& source, const Field& field) {
    Byte* const codes = codes_.scratch(field.size);
    source.copy_row(input, field, codes);
    for (size_t at = 0; at + sizeof(Id) <= field.size; at += sizeof(Id)) {
      const auto found = texts_.find(load<Id>(codes + at));
      if (found != texts_.end()) piece.add_text(found->first, found->second);
    }
  };
  for (const size_t f : text_fields_.observations) {
    note(steps.obs[f], config_.observations[f]);
    note(steps.next_obs[f], config_.observations[f]);
  }
  for (const size_t c : text_fields_.columns) note(steps.columns[c], config_.columns[c]);
}

void Appender::ingest(const Packet& packet) {
  const auto [writer, number, count] = packet.header;
  const Sender* known = senders_.find(writer);
  places_.clear();
  if (count == 0 || (known && known->has_taken(number))) return;
  // With a packet's number in place of its first id, `unbroken_from` is a number too.
  const auto own = static_cast<Id>(number);
  const auto unbroken_from =
      static_cast<uint64_t>(known ? known->unbroken_from_with(number, own) : own);
  const bool is_unbroken = known && number == known->last_number + 1;
  Senders::Entry entry(Sender::of_packet(writer, number, own, 1));
  const size_t fields = config_.observations.size(), size = no_steps_.rows().columns().nbytes();
  transact([&] {
    frames_.begin(0);
    places_.assign(packet.steps.size(), kNoId);
    for (size_t i = 0; i < packet.steps.size(); ++i) {
      const Packet::Step& step = packet.steps[i];
      const auto [theirs, steps] = packet.chunks[step.chunk];
      Touched& touched = touch(stream_of_writer(packet.header.writer, theirs));
      Stream& stream = *touched.stream;
      Row row{0, 0, 0, step.step, step.flags, 0};
      row.set(Row::kDiscounted, false);
      const bool is_last = step.step + 1u == steps;
      if (row.ended() && !is_last) refuse_damaged("an episode ends within a chunk");
      views_.clear();
      for (size_t f = 0; f < fields && (step.step == 0 || is_last); ++f) {
        views_.push_back(packed_view(packet.tracks[step.chunk * fields + f]));
      }
      if (std::exchange(touched.last_staged, i) == kNone) {
        const bool is_next = is_unbroken && stream.ending && stream.ending->packet >= unbroken_from;
        row.set(Row::kFollows, is_next && goes_on(stream, views_));
        row.set(Row::kAfterGap, !is_next);
      }
      if (step.step == 0) {
        for (const auto& [code, text] : texts_) stream.piece.add_text(code, text);
      }
      add_row(touched, row, step.discount, packet.columns.data() + i * size, i);
      if (!is_last) continue;
      finish_piece(touched, views_);
      touched.ending = row.ended() ? nullptr : ending_of(views_, steps, packet.header.number);
      if (row.ended()) end_run(touched);
    }
  });
  senders_.put(entry);
  senders_.forget_before(std::numeric_limits<Id>::max());
}

std::unique_ptr<Appender::Ending> Appender::ending_of(std::span<const TrackView> tracks,
                                                      size_t last, uint64_t packet) {
  auto ending = std::make_unique<Ending>(Ending{std::vector<Track>(tracks.size()), {}, packet});
  for (size_t f = 0; f < tracks.size(); ++f) {
    ending->places.push_back(cut_slice(tracks[f], last, last, ending->tracks[f]));
  }
  return ending;
}

bool Appender::goes_on(const Stream& stream, std::span<const TrackView> tracks) const {
  const Ending& ending = *stream.ending;
  for (size_t f = 0; f < tracks.size(); ++f) {
    if (!same_observation(ending.tracks[f].view(), ending.places[f], tracks[f], 0)) return false;
  }
  return true;
}

void Appender::flush(std::vector<Id> names) {
  const std::vector<Id> waiting = waiting_streams();
  std::erase_if(names,
                [&](Id name) { return !std::binary_search(waiting.begin(), waiting.end(), name); });
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  transact([&] {
    frames_.begin(0);
    for (const Id name : names) {
      Touched& touched = touch(name);
      Stream& stream = *touched.stream;
      if (stream.piece.steps() != 0) finish_piece(touched, tracks_of(stream, true));
      end_run(touched);
    }
  });
  for (const Id name : names) {
    const Progress& progress = streams_.find(name)->second.progress;
    if (progress.has_chunk) frames_.chunks().seal(progress.last->chunk);
  }
}

size_t Appender::discard(Id name) noexcept {
  const auto found = streams_.find(name);
  if (found == streams_.end() || found->second.progress.run.steps == 0) return 0;
  const Progress dropped = found->second.progress;
  if (dropped.has_chunk) drop_chunk(dropped.last->chunk);
  streams_.erase(found);
  if (dropped.reach == 0) return dropped.run.steps;
  uint64_t needed = 0;
  for (const auto& [other, stream] : streams_) needed = std::max(needed, stream.progress.reach);
  log_->rewind(needed);
  return dropped.run.steps;
}

bool Appender::waits_with_several(Id name) const {
  const auto found = streams_.find(name);
  return found != streams_.end() && found->second.progress.has_break;
}

std::vector<Id> Appender::waiting_streams() const {
  std::vector<Id> names;
  for (const auto& [name, stream] : streams_) {
    if (stream.progress.run.steps != 0) names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

// Of a stream that it does not know, the file may have steps that this one does not go on from.
void Appender::add_row(Touched& touched, Row row, float discount, const Byte* columns,
                       size_t place) {
  Progress& progress = touched.stream->progress;
  if (!progress.last) row.set(Row::kAfterGap, true);
  if (!progress.last || progress.last->ended()) row.set(Row::kFollows, false);
  touched.stream->piece.add_row({row.flags, discount},
                                {columns, no_steps_.rows().columns().nbytes()});
  touched.waiting.push_back(place);
  progress.last = row;
  progress.has_break |= progress.run.steps != 0 && !row.follows();
  progress.run.steps += 1;
  progress.run.episodes += !row.follows();
}

// A finished track in which no frame has shrunk is stored plain, unless some is written already.
std::span<const TrackView> Appender::tracks_of(const Stream& stream, bool is_finished) {
  const Chunk& chunk = *frames_.chunks()[stream.progress.last->chunk].loose;
  views_.clear();
  for (size_t f = 0; f < chunk.tracks.size(); ++f) {
    const Track* track = &chunk.tracks[f];
    if (is_finished && !stream.piece.has_written(f) && track->can_be_simplified()) {
      track = &(simplified_[f] = *track);
      simplified_[f].simplify();
    }
    views_.push_back(track->view());
  }
  return views_;
}

void Appender::finish_piece(Touched& touched, std::span<const TrackView> tracks) {
  Stream& stream = *touched.stream;
  stream.progress.run.last = stream.piece.finish(*log_, tracks, stream.progress.run.last);
  stream.progress.reach = log_->cursor();
  OpenPiece finished = std::exchange(stream.piece, {});
  if (!touched.piece) touched.piece = std::move(finished);
}

void Appender::end_run(Touched& touched) {
  Progress& progress = touched.stream->progress;
  runs_.push_back(progress.run);
  next_place_ += progress.run.steps;
  for (size_t i = 0; i < touched.waiting.size(); ++i) {
    places_[touched.waiting[i]] = static_cast<Id>(next_place_ - touched.waiting.size() + i);
  }
  touched.waiting.clear();
  progress.run = {progress.run.stream};
  progress.has_break = false;
  progress.reach = 0;
}

void Appender::drop_chunk(uint32_t slot) noexcept {
  Chunk& chunk = frames_.chunks().loose(slot);
  for (size_t f = 0; f < spare_.size(); ++f) {
    ByteVector& data = chunk.tracks[f].data;
    if (data.capacity() == room_for(config_.observations[f])) spare_[f] = std::move(data);
  }
  frames_.chunks().erase(slot);
}

// Growing a large track, and the system's work for its fresh pages, would each take longer than
// encoding a frame. So it moves once into memory that is large enough, and that is used again.
void Appender::make_room(uint32_t slot) noexcept {
  Chunk& chunk = frames_.chunks().loose(slot);
  for (size_t f = 0; f < spare_.size(); ++f) {
    ByteVector& data = chunk.tracks[f].data;
    const size_t room = room_for(config_.observations[f]);
    if (data.size() < kLargeTrack || data.capacity() >= room) continue;
    try {
      ByteVector roomy = spare_[f].capacity() == room ? std::move(spare_[f]) : ByteVector(room);
      roomy.truncate(0);
      roomy.append(data.data(), data.size());
      frames_.lend(f, std::exchange(data, std::move(roomy)));
    } catch (const std::bad_alloc&) {  // It grows as any other.
    }
  }
}

}  // namespace fastframes
