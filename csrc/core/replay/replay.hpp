#pragma once

#include "replay/decode/gather.hpp"
#include "replay/sample/sampler.hpp"
#include "replay/senders.hpp"
#include "replay/store/field_order.hpp"
#include "support/fork_safe_mutex.hpp"

namespace fastframes {

// These read given steps, of a buffer's content or of a copy of it. They throw MissingId.
Decoding read_steps(const Content& content, std::span<const Id> ids, Horizon horizon,
                    const Request& request);
Decoding read_sequences(const Content& content, std::span<const Id> starts, Boundary boundary,
                        Horizon horizon, const Request& request);

// One replay buffer. Hold `mutex()` around each call, which makes the call atomic; the caller takes
// it because only it knows whether to let go of the GIL first. A call that throws changes nothing.
class Replay {
 public:
  Replay(Config config, uint64_t seed);

  std::mutex& mutex() const { return mutex_; }
  const Config& config() const { return config_; }  // Needs no lock.
  const Store& store() const { return store_; }
  const Sampler& sampler() const { return sampler_; }
  Sampler& sampler() { return sampler_; }
  const Senders& senders() const { return senders_; }
  // It differs after any change to what `get` gives.
  uint64_t revision() const { return revision_; }

  // A buffer that is not `is_seeded` draws afresh in a forked child.
  void seed(uint64_t state, bool is_seeded);
  Random& random();

  // Returns the id of the first step that the mask keeps. The others' ids count up from it. The
  // mask must not change during the call.
  Id add(const Steps& steps);
  // Returns the id of the packet's first step, or kNoId if it has none or has been taken before.
  // The packet is used up, even by a call that throws.
  Id ingest(Packet& packet);
  // Adds steps of a file as they were stored. With `is_in_file`, the packet's extents and large
  // columns stay there.
  void take_stored(const Packet& packet, bool is_in_file);
  // All that it holds, for `extend` of a buffer whose fields are in this order. Packed chunks are
  // shared, and the result needs no lock.
  Packet contents(const FieldOrder& order) const;
  // Adds another buffer's contents, as `ingest` adds a packet.
  Id extend(Packet& contents);
  // For a dataset: see borrow_rows. Hold the mutex of `source`. Throws MissingId.
  void borrow(const Replay& source, const FieldOrder& order, std::span<const Id> ids,
              bool is_only_source = true);
  void update(const Changes& changes);
  void update_priorities(std::span<const Id> ids, const Source& priorities) {
    sampler_.update_priorities(ids, priorities);
  }
  void clear() noexcept;

  // The sum of the weights that rows are drawn by, which are 1 without priorities.
  double mass() const;
  // These draw with `own` if it is given, and else with the buffer's generator.
  Decoding sample(size_t count, Horizon horizon, double beta, const Request& request,
                  Random* own = nullptr);
  Decoding sample_sequences(size_t count, Boundary boundary, Horizon horizon, double beta,
                            const Request& request, Random* own = nullptr);

  // These throw MissingId.
  std::vector<double> priorities(std::span<const Id> ids) const;
  std::vector<Id> episode_ids(Id id) const;

  // The ids of each episode in turn, oldest first, and where in them each episode ends.
  std::pair<std::vector<Id>, std::vector<Id>> episodes() const;

 private:
  friend class Loader;

  Id adopt(const Packet& packet, Id unbroken_from);

  mutable ForkSafeMutex mutex_;
  const Config config_;
  Store store_;
  Sampler sampler_;
  Senders senders_;
  Random random_;
  std::optional<size_t> forks_;  // their count when the generator started, unless it has a seed
  uint64_t revision_ = 0;
};

}  // namespace fastframes
