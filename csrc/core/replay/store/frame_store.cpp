// A large add is cut into *runs*, following steps of one stream, which are encoded side by side.
// Whether and where it is cut depends on the arguments alone, so the number of threads never
// changes what is stored.
#include "replay/store/frame_store.hpp"

#include <atomic>
#include <stdexcept>
#include <string>

#include "support/thread_pool.hpp"

namespace fastframes {
namespace {

// Less than this is compared and encoded before another thread has woken.
constexpr size_t kAddedBytesPerThread = size_t{256} << 10;
// With smaller steps, the time goes to the rows and chunks, which one thread has to stage.
constexpr size_t kSmallestStepInRuns = 1024;
// About a millisecond of copying.
constexpr size_t kPackedByAnyAdd = size_t{4} << 20;

// So that the statistics say what the writers found. It has no trust: one miss of an add drops it.
void learn_layout(LayoutFinder::State& state, const LayoutFinder& finder, StackShape shape) {
  for (uint32_t i = 1; state.layout == 0 && i < finder.layouts().size(); ++i) {
    const StackShape known = finder.layouts()[i].shape;
    if (known.outer == shape.outer && known.count == shape.count) state.layout = i;
  }
}

}  // namespace

struct FrameStore::Run {
  std::vector<size_t> steps;  // places in the journal
  std::vector<LayoutFinder::State> states;
};

FrameStore::FrameStore(const Config& config)
    : config_(config),
      budget_(config),
      spill_(config.spill.exists() ? std::make_unique<Spill>(config.spill) : nullptr),
      chunks_(config.observations.size(), spill_.get(), config.packs_chunks),
      finders_(config.observations.begin(), config.observations.end()),
      states_(finders_.size()),
      filler_(config, finders_, chunks_) {}

bool FrameStore::leads_to(Place place, Place next) const {
  for (size_t f = 0; f < finders_.size() && place.chunk != next.chunk; ++f) {
    const TrackView ours = chunks_[place.chunk].track(f), theirs = chunks_[next.chunk].track(f);
    if (!same_observation(ours, place.step + size_t{1}, theirs, next.step)) return false;
  }
  return true;
}

void FrameStore::begin(size_t steps) {
  if (spill_) chunks_.pack_leftovers();  // If the disk is still full, this add is refused.
  for (size_t f = 0; f < finders_.size(); ++f) states_[f] = finders_[f].state;
  nbytes_before_ = chunks_.nbytes();
  journal_.reserve(steps);
}

void FrameStore::stage(Id stream, size_t input, const Before& before, bool ends) {
  ChunkFiller::Placing& placing = journal_.emplace_back(Staged{stream, before, ends}).placing;
  placing.input = input;
  if (before.staged == kNotStaged) return;
  journal_[before.staged].has_next = true;
  if (!before.has_ended) placing.input_before = journal_[before.staged].placing.input;
}

FrameStore::Place FrameStore::place_of(size_t staged) const {
  return {journal_[staged].slot, static_cast<std::uint16_t>(journal_[staged].placing.step)};
}

void FrameStore::encode(const Steps& arguments, const Load& load) {
  size_t step_bytes = 0;
  for (const Field& field : config_.observations) step_bytes += field.size;
  const size_t useful_threads = step_bytes * journal_.size() / kAddedBytesPerThread;
  const bool in_runs =
      journal_.size() > 1 && step_bytes >= kSmallestStepInRuns && useful_threads >= 2;
  filler_.use_threads(config_.threads);
  if (in_runs) fill_in_runs(arguments, useful_threads, load);
  for (size_t i = 0; i < journal_.size(); ++i) {
    if (i % 1024 == 1023) arguments.signals.check();
    if (!in_runs) filler_.place(arguments, chunk_before(journal_[i]), journal_[i].placing, states_);
    take_slot(i, load);
  }
}

// The chunk that a step may go on with.
ChunkFiller::Before FrameStore::chunk_before(const Staged& staged) {
  if (staged.before.has_ended) return {};
  if (const Staged* before = staged_before(staged)) return {before->placing.chunk};
  if (staged.before.chunk == kNoChunk) return {};
  if (Chunk* open = chunks_.open(staged.before.chunk)) return {open};
  return {nullptr, chunks_[staged.before.chunk]};
}

// A run ends where its chunk would anyway: with the episode, or when it is full.
std::vector<FrameStore::Run> FrameStore::cut_into_runs() {
  struct InRun {
    size_t run, steps;
  };
  std::vector<Run> runs;
  std::vector<InRun> places;
  places.reserve(journal_.size());
  for (size_t i = 0; i < journal_.size(); ++i) {
    const Staged& staged = journal_[i];
    const Staged* before = staged_before(staged);
    InRun place = before ? places[staged.before.staged] : InRun{};
    if (!before || staged.before.has_ended || place.steps == Chunk::kMaxSteps) {
      const Chunk* open = before ? nullptr : chunk_before(staged).open;
      place = {runs.size(), open ? open->steps % Chunk::kMaxSteps : 0};
      runs.push_back({{}, states_});
    }
    runs[place.run].steps.push_back(i);
    places.push_back({place.run, place.steps + 1});
  }
  return runs;
}

void FrameStore::fill_run(const Steps& arguments, Run& run, ChunkFiller& filler) {
  for (const size_t i : run.steps) {
    Staged& staged = journal_[i];
    const Staged* other = i == run.steps[0] ? staged_before(staged) : nullptr;  // of another run
    arguments.signals.check();
    filler.place(arguments, other ? ChunkFiller::Before{} : chunk_before(staged), staged.placing,
                 run.states);
    if (other && !staged.before.has_ended) {
      staged.placing.follows =
          filler.leads_to(arguments, other->placing.input, staged.placing.input);
    }
  }
}

void FrameStore::fill_in_runs(const Steps& arguments, size_t useful_threads, const Load& load) {
  std::vector<Run> runs = cut_into_runs();
  const size_t threads = threads_for(std::min(useful_threads, runs.size()), config_.threads);
  if (threads > 1) filler_.use_threads(1);
  const size_t allowed = staged_working_allowance(load);
  std::atomic<size_t> taken = 0, arrived = 0, kept = 0;
  share_work(threads, [&] {
    ChunkFiller own(config_, finders_, chunks_);
    ChunkFiller& filler = arrived++ == 0 ? filler_ : own;
    for (size_t i; (i = taken++) < runs.size();) {
      fill_run(arguments, runs[i], filler);
      const Staged& last = journal_[runs[i].steps.back()];
      Chunk& chunk = *last.placing.chunk;
      if (last.has_next || (kept += chunk.working_bytes()) > allowed) filler.recycle(chunk.writers);
    }
  });
  // Each run has searched alone. The one whose layout has fitted best speaks for all.
  for (size_t f = 0; f < states_.size(); ++f) {
    states_[f] = runs[0].states[f];
    for (const Run& run : runs) {
      if (run.states[f].trust > states_[f].trust) states_[f] = run.states[f];
    }
  }
}

// A chunk that this add began can be sealed before the commit, since taking it back erases it in
// either form.
void FrameStore::take_slot(size_t place, const Load& load) {
  Staged& staged = journal_[place];
  const Staged* before = staged_before(staged);
  if (staged.placing.fresh) {
    staged.placing.fresh->stream = staged.stream;
    staged.slot = chunks_.insert(staged.placing.fresh);
    staged.has_slot = staged.in_new_chunk = true;
    if (before && before->in_new_chunk) chunks_.seal(before->slot);
    if (slot_before(staged) != kNoChunk) chunks_.recount(slot_before(staged));
  } else {
    staged.slot = slot_before(staged);
    staged.in_new_chunk = before && before->in_new_chunk;
  }
  require_room(staged.slot, load, "this one transition");
  chunks_.recount(staged.slot);
  if (!staged.has_next) settle(place, load);
}

// After a stream's last step of an add, its chunk keeps what the budget allows.
void FrameStore::settle(size_t place, const Load& load) {
  const Staged& staged = journal_[place];
  const auto may_stay_open = [&] {
    const Load now = load.with(place + 1);
    const bool replaces_one = slot_before(staged) != kNoChunk && chunks_.open(slot_before(staged));
    return (replaces_one && staged.has_slot) ||
           budget_.affords_open(chunks_.open_count(), now.steps,
                                content_bytes(now) + working_bytes(now));
  };
  if (staged.in_new_chunk && (staged.ends || !may_stay_open())) {
    filler_.recycle(staged.placing.chunk->writers);
    chunks_.seal(staged.slot);
  } else if (chunks_.cached_bytes() > staged_working_allowance(load) / 8 * 7) {
    filler_.recycle(staged.placing.chunk->writers);
    chunks_.recount(staged.slot);
  }
}

// An add may be over max_bytes until it has evicted, and that will leave the reserve free.
size_t FrameStore::staged_working_allowance(const Load& load) const {
  const Load after = load.with(journal_.size());
  const size_t most_content = config_.max_bytes - budget_.reserved_for_working();
  return budget_.working(after.steps, std::min(content_bytes(after), most_content));
}

// The newest step is never evicted, so its chunk must fit alone.
void FrameStore::require_room(uint32_t slot, const Load& load, const char* what) const {
  const size_t alone = chunks_.nbytes(slot) + load.step_bytes + load.stream_bytes;
  if (alone > config_.max_bytes) {
    throw std::invalid_argument("max_bytes is " + std::to_string(config_.max_bytes) +
                                ", but holding " + what + " takes " + std::to_string(alone));
  }
}

uint32_t FrameStore::stage_chunk(Id stream, uint32_t steps,
                                 std::span<const Byte* const> packed_tracks,
                                 std::span<const std::shared_ptr<const Extent>> kept,
                                 uint32_t chunk_before, const Load& load) {
  std::vector<ByteVector> fetched(finders_.size());
  std::vector<TrackView> tracks;
  for (size_t f = 0; f < finders_.size(); ++f) {
    const TrackView track = packed_view(packed_tracks[f]);
    tracks.push_back(!kept.empty() && kept[f] ? track : fetch_all(track, fetched[f]));
    learn_layout(states_[f], finders_[f], tracks[f].shape);
  }
  Staged& staged = journal_.emplace_back(Staged{stream, {.chunk = chunk_before}});
  staged.slot = chunks_.insert_sealed(stream, steps, tracks, 0, {kept.begin(), kept.end()});
  staged.has_slot = true;
  require_room(staged.slot, load, "one run of these steps, which were compressed as one chunk,");
  return staged.slot;
}

void FrameStore::commit() noexcept {
  for (size_t f = 0; f < finders_.size(); ++f) finders_[f].state = states_[f];
  const size_t stored = chunks_.nbytes() - std::min(nbytes_before_, chunks_.nbytes());
  for (const Staged& staged : journal_) {
    if (staged.has_slot && slot_before(staged) != kNoChunk)
      chunks_.seal_lazily(slot_before(staged));
    if (staged.ends) chunks_.seal_lazily(staged.slot);
  }
  // Environments that reset together seal all their chunks in one add, so later adds share the
  // copying. To catch up, each copies more than the one before it stored. What it stores itself
  // would weigh most on an episode's first step, which has the most work already.
  const size_t stored_before = std::exchange(last_stored_, stored);
  chunks_.pack_waiting(std::max(stored_before + stored_before / 2, kPackedByAnyAdd));
  end_add();
}

void FrameStore::roll_back() noexcept {
  for (size_t i = journal_.size(); i-- != 0;) {
    const Staged& staged = journal_[i];
    const ChunkFiller::Placing& placing = staged.placing;
    if (staged.has_slot) {
      chunks_.erase(staged.slot);
    } else if (placing.chunk && !placing.fresh && !staged.in_new_chunk) {
      placing.chunk->steps = placing.step;
      for (Track& track : placing.chunk->tracks) track.truncate(placing.step + size_t{1});
    }
    if (staged.before.chunk == kNoChunk) continue;
    if (Chunk* chunk = chunks_.open(staged.before.chunk)) chunk->writers.clear();
    chunks_.recount(staged.before.chunk);
  }
  end_add();
}

void FrameStore::end_add() noexcept {
  journal_.clear();
  if (journal_.capacity() > 4096) journal_ = std::vector<Staged>();
}

void FrameStore::release(Place place) noexcept {
  if (place.step + 1u == chunks_[place.chunk].steps) chunks_.erase(place.chunk);
}

// Writers are kept up to seven eighths of what is allowed, so that this seldom has to drop any.
void FrameStore::trim_writers(const Load& load) noexcept {
  const size_t allowed = working_allowance(load);
  if (chunks_.cached_bytes() > allowed) chunks_.drop_writers(allowed / 8 * 7);
}

}  // namespace fastframes
