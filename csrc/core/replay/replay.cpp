#include "replay/replay.hpp"

#include "support/errors.hpp"

namespace fastframes {

Replay::Replay(Config config, uint64_t seed)
    : config_(std::move(config)),
      store_(config_),
      sampler_(config_, store_.rows()),
      random_{seed} {}

Id Replay::add(const Steps& steps) {
  if (steps.count > kMaxStepsPerCall) {
    throw std::invalid_argument("one call adds at most " + std::to_string(kMaxStepsPerCall) +
                                " steps, but got " + std::to_string(steps.count));
  }
  const Id first = store_.rows().end();
  sampler_.prepare_add(steps);
  store_.add(steps);
  sampler_.finish_add();
  return first;
}

void Replay::deliver(const Draw& draw, Horizon horizon, const Outputs& outputs) const {
  gather(store_, draw.ids, horizon, outputs);
  if (outputs.weight) {
    copy_value(outputs.weight, reinterpret_cast<const Byte*>(draw.weights.data()),
               draw.weights.size() * sizeof(float));
  }
}

void Replay::sample(size_t count, Horizon horizon, double beta, const Outputs& outputs) {
  Random random = random_;
  deliver(sampler_.transitions(random, count, beta), horizon, outputs);
  random_ = random;
}

void Replay::sample_sequences(size_t count, size_t length, Boundary boundary, double gamma,
                              double beta, const Outputs& outputs) {
  Random random = random_;
  deliver(sampler_.sequences(random, count, length, boundary, beta), {1, gamma}, outputs);
  random_ = random;
}

void Replay::require(Id id) const {
  const Rows& rows = store_.rows();
  if (rows.holds(id)) return;
  throw MissingId("id " + std::to_string(id) + " is not in the buffer, which " +
                  (rows.size() == 0 ? "is empty"
                                    : "holds ids " + std::to_string(rows.first()) + " to " +
                                          std::to_string(rows.end() - 1)));
}

void Replay::get(std::span<const Id> ids, Horizon horizon, const Outputs& outputs) const {
  for (const Id id : ids) require(id);
  deliver({{ids.begin(), ids.end()}, std::vector<float>(ids.size(), 1)}, horizon, outputs);
}

std::vector<Id> Replay::episode_ids(Id id) const {
  require(id);
  const Rows& rows = store_.rows();
  for (Id before; (before = rows.previous(id, Within::kEpisode)) != kNoId;) id = before;
  std::vector<Id> ids;
  for (; id != kNoId; id = rows.next(id, Within::kEpisode)) ids.push_back(id);
  return ids;
}

}  // namespace fastframes
