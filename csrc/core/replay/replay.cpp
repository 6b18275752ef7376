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

Id Replay::ingest(Packet& packet) {
  const auto [writer, number, steps] = packet.header;
  const Sender* known = senders_.find(writer);
  if (steps == 0 || (known && known->has_taken(number))) return kNoId;
  const Id first = store_.rows().end();
  Sender sender = known ? *known : Sender{writer};
  sender.take(number, first, steps);
  const Id unbroken_from = sender.unbroken_from;
  Senders::Entry entry(std::move(sender));

  // Negative names are apart from those of `add`, and the random offset parts the writers.
  for (Chunk& chunk : packet.chunks) {
    chunk.stream =
        static_cast<Id>((static_cast<uint64_t>(chunk.stream) + writer) | uint64_t{1} << 63);
  }
  sampler_.prepare_add(packet.priorities);
  store_.adopt(packet, unbroken_from);
  sampler_.finish_add();
  senders_.put(entry);
  senders_.forget_before(store_.rows().first());
  return first;
}

double Replay::mass() const {
  const SumTree* priorities = sampler_.priorities();
  return priorities ? priorities->total() : static_cast<double>(store_.rows().size());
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
