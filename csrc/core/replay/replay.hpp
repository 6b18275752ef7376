#pragma once

#include "replay/gather.hpp"
#include "replay/sampler.hpp"
#include "replay/senders.hpp"
#include "support/fork_safe_mutex.hpp"

namespace fastframes {

// One replay buffer. Hold `mutex()` around each call, which makes the call atomic; the caller takes
// it because only it knows whether to let go of the GIL first. A call that throws changes nothing.
class Replay {
 public:
  Replay(Config config, uint64_t seed);

  std::mutex& mutex() const { return mutex_; }
  const Config& config() const { return config_; }  // Needs no lock.
  const Store& store() const { return store_; }
  const Sampler& sampler() const { return sampler_; }
  const Senders& senders() const { return senders_; }
  Random& random() { return random_; }

  // Returns the id of the first step that the mask keeps. The others' ids count up from it. The
  // mask must not change during the call.
  Id add(const Steps& steps);
  // Returns the id of the packet's first step, or kNoId if it has none or has been taken before.
  // The packet is used up, even by a call that throws.
  Id ingest(Packet& packet);
  void update(const Changes& changes) { sampler_.relink(store_.update(changes)); }
  void update_priorities(std::span<const Id> ids, const Source& priorities) {
    sampler_.update_priorities(ids, priorities);
  }
  void clear() noexcept { store_.clear(), sampler_.clear(), senders_.clear(); }

  // The sum of the weights that rows are drawn by, which are 1 without priorities.
  double mass() const;
  void sample(size_t count, Horizon horizon, double beta, const Outputs& outputs);
  void sample_sequences(size_t count, size_t length, Boundary boundary, double gamma, double beta,
                        const Outputs& outputs);

  // These throw MissingId.
  void get(std::span<const Id> ids, Horizon horizon, const Outputs& outputs) const;
  std::vector<Id> episode_ids(Id id) const;

 private:
  friend class Loader;

  void require(Id id) const;
  void deliver(const Draw& draw, Horizon horizon, const Outputs& outputs) const;

  mutable ForkSafeMutex mutex_;
  const Config config_;
  Store store_;
  Sampler sampler_;
  Senders senders_;
  Random random_;
};

}  // namespace fastframes
