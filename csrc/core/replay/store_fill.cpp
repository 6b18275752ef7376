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

}  // namespace

struct Store::Run {
  std::vector<size_t> steps;  // places in the journal
  std::vector<LayoutFinder::State> states;
  std::vector<TrackWriter> writers{};
};

void Store::fill_chunks(const Steps& steps) {
  size_t bytes = 0;
  for (const Field& field : config_.observations) bytes += field.size * journal_.size();
  filler_.use_threads(config_.threads);
  if (journal_.size() > 1 && bytes >= 2 * kAddedBytesPerThread) {
    return fill_in_runs(steps, bytes / kAddedBytesPerThread);
  }
  for (Staged& staged : journal_) {
    staged.placing.before = chunk_before(staged);
    filler_.place(steps, staged.placing, staged.stream->writers, states_);
  }
}

// The chunk that a step may go on with.
Chunk* Store::chunk_before(const Staged& staged) {
  if (staged.previous == kNoId || rows_[staged.previous].ended()) return nullptr;
  const Staged* before = staged_before(staged);
  return before ? before->placing.chunk : &chunks_[rows_[staged.previous].chunk];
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
      const Chunk* open = before ? nullptr : chunk_before(staged);
      place = {runs.size(), open && !open->sealed ? open->steps % Chunk::kMaxSteps : 0};
      runs.push_back({{}, states_});
      if (!before) runs.back().writers = std::exchange(staged.stream->writers, {});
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
    staged.placing.before = other ? nullptr : chunk_before(staged);
    filler.place(steps, staged.placing, run.writers, run.states);
    if (other && !rows_[staged.previous].ended()) {
      staged.placing.follows = filler.leads_to(steps, other->placing.input, staged.placing.input);
    }
  }
  // Only a stream's last run hands its writers on.
  const Id last = rows_.end() + static_cast<Id>(run.steps.back());
  Stream& stream = *journal_[run.steps.back()].stream;
  if (stream.last == last) stream.writers = std::move(run.writers);
  run.writers.clear();
}

void Store::fill_in_runs(const Steps& steps, size_t useful_threads) {
  std::vector<Run> runs = cut_into_runs();
  const size_t threads = threads_for(std::min(useful_threads, runs.size()), config_.threads);
  if (threads > 1) filler_.use_threads(1);
  std::atomic<size_t> taken = 0, arrived = 0;
  share_work(threads, [&] {
    ChunkFiller own(config_, finders_, chunks_);
    ChunkFiller& filler = arrived++ == 0 ? filler_ : own;
    for (size_t i; (i = taken++) < runs.size();) fill_run(steps, runs[i], filler);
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
