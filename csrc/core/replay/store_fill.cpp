// Encoding the observations of an add. A large add is cut into *runs*, following steps of one
// stream, which are encoded side by side. Whether and where it is cut depends on the arguments
// alone, so the number of threads never changes what is stored.
#include <atomic>

#include "replay/store.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {
namespace {

// Less than this is compared and encoded before another thread has woken.
constexpr size_t kAddedBytesPerThread = size_t{256} << 10;
// With smaller steps, the time goes to the rows and chunks, which one thread has to stage.
constexpr size_t kSmallestStepInRuns = 1024;

}  // namespace

struct Store::Run {
  std::vector<size_t> steps;  // places in the journal
  std::vector<LayoutFinder::State> states;
};

void Store::fill_chunks(const Steps& steps) {
  size_t step_bytes = 0;
  for (const Field& field : config_.observations) step_bytes += field.size;
  const size_t useful_threads = step_bytes * journal_.size() / kAddedBytesPerThread;
  const bool in_runs =
      journal_.size() > 1 && step_bytes >= kSmallestStepInRuns && useful_threads >= 2;
  filler_.use_threads(config_.threads);
  if (in_runs) fill_in_runs(steps, useful_threads);
  for (size_t i = 0; i < journal_.size(); ++i) {
    if (i % 1024 == 1023) steps.signals.check();
    if (!in_runs) filler_.place(steps, chunk_before(journal_[i]), journal_[i].placing, states_);
    stage_chunk(i);
  }
}

// The chunk that a step may go on with.
ChunkFiller::Before Store::chunk_before(const Staged& staged) {
  if (staged.previous == kNoId || rows_[staged.previous].ended()) return {};
  if (const Staged* before = staged_before(staged)) return {before->placing.chunk};
  const uint32_t slot = rows_[staged.previous].chunk;
  if (Chunk* open = chunks_.open(slot)) return {open};
  return {nullptr, chunks_[slot]};
}

// A run ends where its chunk would anyway: with the episode, or when it is full.
std::vector<Store::Run> Store::cut_into_runs() {
  struct Place {
    size_t run, steps;
  };
  std::vector<Run> runs;
  std::vector<Place> places;
  places.reserve(journal_.size());
  for (size_t i = 0; i < journal_.size(); ++i) {
    const Staged& staged = journal_[i];
    const Staged* before = staged_before(staged);
    Place place = before ? places[static_cast<size_t>(before - journal_.data())] : Place{};
    if (!before || rows_[staged.previous].ended() || place.steps == Chunk::kMaxSteps) {
      const Chunk* open = before ? nullptr : chunk_before(staged).open;
      place = {runs.size(), open ? open->steps % Chunk::kMaxSteps : 0};
      runs.push_back({{}, states_});
    }
    runs[place.run].steps.push_back(i);
    places.push_back({place.run, place.steps + 1});
  }
  return runs;
}

void Store::fill_run(const Steps& steps, Run& run, ChunkFiller& filler) {
  for (const size_t i : run.steps) {
    Staged& staged = journal_[i];
    const Staged* other = i == run.steps[0] ? staged_before(staged) : nullptr;  // of another run
    steps.signals.check();
    filler.place(steps, other ? ChunkFiller::Before{} : chunk_before(staged), staged.placing,
                 run.states);
    if (other && !rows_[staged.previous].ended()) {
      staged.placing.follows = filler.leads_to(steps, other->placing.input, staged.placing.input);
    }
  }
}

void Store::fill_in_runs(const Steps& steps, size_t useful_threads) {
  std::vector<Run> runs = cut_into_runs();
  const size_t threads = threads_for(std::min(useful_threads, runs.size()), config_.threads);
  if (threads > 1) filler_.use_threads(1);
  const size_t allowed = staged_working_allowance();
  std::atomic<size_t> taken = 0, arrived = 0, kept = 0;
  share_work(threads, [&] {
    ChunkFiller own(config_, finders_, chunks_);
    ChunkFiller& filler = arrived++ == 0 ? filler_ : own;
    for (size_t i; (i = taken++) < runs.size();) {
      fill_run(steps, runs[i], filler);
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

}  // namespace fastframes
