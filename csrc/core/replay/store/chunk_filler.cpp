#include "replay/store/chunk_filler.hpp"

#include "codec/plane_finder.hpp"

namespace fastframes {

void ChunkFiller::Observation::take(const Source& source, size_t row, const Field& field) {
  field_ = &field;
  narrowed_ = Narrowing::kNone;
  dense_ = source.row(row);
  if (!source.strides) return;
  Byte* copy = dense_memory_.scratch(field.size);
  source.copy_row(row, field, copy);
  dense_ = copy;
}

Byte* ChunkFiller::Observation::take_own(const Field& field) {
  field_ = &field;
  narrowed_ = Narrowing::kNone;
  Byte* room = dense_memory_.scratch(field.size);
  dense_ = room;
  return room;
}

const Byte* ChunkFiller::Observation::as(Narrowing narrowing) {
  if (narrowing == Narrowing::kNone) return dense_;
  const size_t size = field_->size / narrowing_factor(narrowing);
  Byte* bytes = narrow_memory_.scratch(size);
  if (narrowed_ != narrowing) {
    const bool fits =
        is_video(narrowing)
            ? find_planes(VideoShape::of(*field_), narrowing, dense_, bytes, rows_memory_)
            : kernels().planes->narrow(dense_, size, scale_of(narrowing), bytes);
    narrowed_ = fits ? narrowing : Narrowing::kNone;
  }
  return narrowed_ == narrowing ? bytes : nullptr;
}

bool ChunkFiller::Observation::is_made_of(const Byte* planes, Narrowing video) {
  return planes_make(VideoShape::of(*field_), video, planes, dense_, rows_memory_);
}

ChunkFiller::ChunkFiller(const Config& config, const std::vector<LayoutFinder>& finders,
                         const Chunks& chunks)
    : config_(config),
      finders_(finders),
      chunks_(chunks),
      budget_(config),
      pending_(finders.size()) {}

void ChunkFiller::take(const Steps& steps, const Before& before, const Placing& placing, size_t f) {
  const Field& field = config_.observations[f];
  auto& [obs, next_obs, is_series, lacks_obs, lent] = pending_[f];
  next_obs.take(steps.next_obs[f], placing.input, field);
  is_series = !steps.obs[f].data;
  lacks_obs = is_series && !placing.input_before && (before.open || before.sealed);
  if (!is_series) {
    obs.take(steps.obs[f], placing.input, field);
  } else if (!lacks_obs) {
    obs.take(steps.next_obs[f], placing.input_before.value_or(placing.input), field);
  }
}

void ChunkFiller::recall_obs(const Before& before, size_t f) {
  if (!std::exchange(pending_[f].lacks_obs, false)) return;
  const ChunkView chunk = before.open ? ChunkView(*before.open) : *before.sealed;
  const Target target{chunk.steps, pending_[f].obs.take_own(config_.observations[f])};
  workspace_.reader.read(chunk.track(f), {&target, 1});
}

void ChunkFiller::place(const Steps& steps, const Before& before, Placing& placing,
                        std::span<LayoutFinder::State> states) {
  const std::vector<Field>& fields = config_.observations;
  for (size_t f = 0; f < fields.size(); ++f) {
    take(steps, before, placing, f);
    if (finders_[f].will_search(states[f])) recall_obs(before, f);
    Pending& step = pending_[f];
    finders_[f].look(states[f], step.obs.as(Narrowing::kNone), step.next_obs.as(Narrowing::kNone));
  }
  const auto style = [&](size_t f, const Track& track) {
    return TrackStyle{fields[f].codec, layout(f, states[f], track.narrowing).picture};
  };

  Chunk* chunk = before.open;
  std::vector<TrackWriter> writers = writers_after(before);
  placing.follows = chunk ? continues(ChunkView(*chunk), writers)
                          : before.sealed && continues(*before.sealed, writers);
  if (!chunk || !placing.follows || !budget_.has_room(*chunk, chunks_.open_count()) ||
      !suits(before, states)) {
    placing.fresh = std::make_unique<Chunk>();
    chunk = placing.fresh.get();
    chunk->tracks.reserve(fields.size());
    for (size_t f = 0; f < fields.size(); ++f) {
      recall_obs(before, f);
      const Narrowing narrowing = best_narrowing(before, f, states[f]);
      Track& track =
          chunk->tracks.emplace_back(layout(f, states[f], narrowing), fields[f].codec, narrowing);
      track.data = std::exchange(pending_[f].lent, {});
      track.data.truncate(0);
      writers[f].begin(track, style(f, track), pending_[f].obs.as(narrowing), workspace_);
    }
  }
  placing.step = chunk->steps++;
  placing.chunk = chunk;
  for (size_t f = 0; f < fields.size(); ++f) {
    Track& track = chunk->tracks[f];
    const bool slid = writers[f].append(track, style(f, track), chunk->steps,
                                        pending_[f].next_obs.as(track.narrowing), workspace_);
    LayoutFinder::report(states[f], slid);
  }
  chunk->writers = std::move(writers);
}

bool ChunkFiller::leads_to(const Steps& steps, size_t row, size_t next_row) {
  for (size_t f = 0; f < pending_.size(); ++f) {
    const Field& field = config_.observations[f];
    auto& [obs, next_obs, is_series, lacks_obs, lent] = pending_[f];
    if (is_series) continue;
    obs.take(steps.obs[f], next_row, field);
    next_obs.take(steps.next_obs[f], row, field);
    if (!same_bytes(obs.as(Narrowing::kNone), next_obs.as(Narrowing::kNone), field.size))
      return false;
  }
  return true;
}

// They hold the last observation of the chunk before, if there is one.
std::vector<TrackWriter> ChunkFiller::writers_after(const Before& before) {
  if (before.open && !before.open->writers.empty()) return std::exchange(before.open->writers, {});
  std::vector<TrackWriter> writers = std::exchange(spare_, {});
  writers.resize(pending_.size());
  const std::optional<ChunkView> chunk = before.open ? ChunkView(*before.open) : before.sealed;
  for (size_t f = 0; chunk && f < pending_.size(); ++f) {
    writers[f].resume(chunk->track(f), chunk->steps, workspace_);
  }
  return writers;
}

bool ChunkFiller::continues(const ChunkView& before, const std::vector<TrackWriter>& writers) {
  for (size_t f = 0; f < pending_.size(); ++f) {
    if (pending_[f].is_series) continue;
    const Narrowing narrowing = before.track(f).narrowing;
    if (is_video(narrowing)) {
      if (!pending_[f].obs.is_made_of(writers[f].last_frame(), narrowing)) return false;
      continue;
    }
    const Byte* obs = pending_[f].obs.as(narrowing);
    if (!obs || !writers[f].ends_with(obs, workspace_)) return false;
  }
  return true;
}

// Whether the pending step is to be stored as this chunk's tracks are. A field gets another chance
// to be narrowed only now and then, so that stray values can't cut a stream into single steps.
bool ChunkFiller::suits(const Before& before, std::span<const LayoutFinder::State> states) {
  const Chunk& chunk = *before.open;
  constexpr size_t kStepsPerChance = 16;
  for (size_t f = 0; f < pending_.size(); ++f) {
    const Track& track = chunk.tracks[f];
    if (is_video(track.narrowing) && states[f].layout != 0) return false;
    if (track.shape != layout(f, states[f], track.narrowing).shape) return false;
    if (!pending_[f].next_obs.as(track.narrowing)) return false;
    if (track.narrowing == Narrowing::kNone && chunk.steps % kStepsPerChance == 0 &&
        best_narrowing(before, f, states[f]) != Narrowing::kNone) {
      return false;
    }
  }
  return true;
}

Narrowing ChunkFiller::best_narrowing(const Before& before, size_t f, LayoutFinder::State state) {
  const Field& field = config_.observations[f];
  Observation& next_obs = pending_[f].next_obs;
  for (const Narrowing narrowing : kNarrowings) {
    if (field.codec == Codec::kNone || state.layout >= finders_[f].layouts(narrowing).size())
      continue;
    if (is_video(narrowing) &&
        (field.codec != Codec::kDelta ||
         !looks_like_video(VideoShape::of(field), narrowing, next_obs.as(Narrowing::kNone)))) {
      continue;
    }
    if (!next_obs.as(narrowing)) continue;
    recall_obs(before, f);
    if (pending_[f].obs.as(narrowing)) return narrowing;
  }
  return Narrowing::kNone;
}

}  // namespace fastframes
