#include "replay/slips.hpp"

namespace fastframes {
namespace {

bool shares_an_array(const Config& config, const Steps& steps, size_t i) {
  for (size_t f = 0; f < steps.obs.size(); ++f) {
    if (config.observations[f].size != 0 && steps.obs[f].row(i) == steps.next_obs[f].row(i)) {
      return true;
    }
  }
  return false;
}

bool has_equal_arrays(const Config& config, const Steps& steps, size_t i) {
  for (size_t f = 0; f < steps.obs.size(); ++f) {
    const Source &obs = steps.obs[f], &next_obs = steps.next_obs[f];
    if (obs.strides || next_obs.strides) return false;
    if (!same_bytes(obs.row(i), next_obs.row(i), config.observations[f].size)) return false;
  }
  return true;
}

}  // namespace

// The sign is a step that does not follow the one before, though that has no end flag, and whose
// two observations are one. Equal bytes can be chance, so they count for less than shared memory.
void Slips::look_at_add(const Store& store, const Steps& steps) {
  constexpr unsigned kEnough = 16;
  if (found_ & kSameObservation) return;
  const Rows& rows = store.rows();
  Id id = rows.end();
  for (size_t i = steps.count; i-- != 0 && i + kEnough >= steps.count;) {
    if (!steps.kept(i)) continue;
    if (!rows.holds(--id)) return;
    const bool is_shared = shares_an_array(store.config(), steps, i);
    if (rows[id].follows()) {
      breaks_ = 0;
      if (is_shared) continue;
      evidence_ = 0;
      return;
    }
    const Id before = rows.previous(id, Within::kStream);
    if (before == kNoId || rows[before].ended() || rows[id].ended()) continue;
    ++breaks_;
    if (is_shared) {
      evidence_ += kEnough / 2;
    } else {
      evidence_ = has_equal_arrays(store.config(), steps, i) ? evidence_ + 1 : 0;
    }
    if (evidence_ >= kEnough) return report(kSameObservation);
  }
}

// The sign is that even the oldest step is too near the end of its stream, in mid-episode.
void Slips::look_at_horizon(const Store& store, size_t n_step) {
  const Rows& rows = store.rows();
  if (n_step > 1) look_at_walk();
  if (n_step == 1 || found_ & kShortStreams || !store.has_evicted()) return;
  if (rows.size() / n_step >= store.stream_count()) return;
  // A longer horizon than this asks for returns to the episode's end, and not for a number of
  // steps.
  constexpr size_t kLongest = 256;
  Id id = rows.first();
  for (size_t steps = 1; steps < std::min(n_step, kLongest) && !rows[id].ended(); ++steps) {
    id = rows.next(id, Within::kStream);
    if (id == kNoId) return report(kShortStreams);
  }
}

}  // namespace fastframes
