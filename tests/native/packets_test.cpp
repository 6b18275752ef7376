#include <atomic>
#include <thread>

#include "allocations.hpp"
#include "fixtures.hpp"

using namespace testing;

namespace {

constexpr StackShape kPacketShapes[] = {{1, 4, 603}, {301, 4, 1}, {1, 1, 257}, {1, 4, 5}};

// A writer with two streams.
struct Actor {
  Actor(const Config& config, StackShape shape, uint64_t seed)
      : writer(config, "fields"), games{{shape, 0, seed}, {shape, 1, seed + 1000}}, random{seed} {}

  std::vector<Step> play(size_t count) {
    std::vector<Step> steps;
    while (count-- != 0) steps.push_back(games[random.below(2)].step());
    return steps;
  }

  Writer writer;
  Game games[2];
  Random random;
};

}  // namespace

TEST_CASE("packets and compressed batches are exact whichever allocation fails") {
  size_t failures = 0;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const StackShape shape = kPacketShapes[seed % 4];
    Config config = config_for(shape, seed % 3 == 0 ? 20 : 500);
    config.prioritized = seed % 2;
    Replay replay(config, seed);
    Actor actors[] = {{config, shape, 2 * seed}, {config, shape, 2 * seed + 1}};
    std::vector<Step> history;
    for (size_t round = 0; round < 8; ++round) {
      Actor& actor = actors[round % 2];
      const auto state = [&] {
        Bytes bytes = saved(replay);
        actor.writer.write_packet(0, sink_to(bytes));
        return bytes;
      };
      const std::vector<Step> steps = actor.play(1 + actor.random.below(30));
      const Arrays added(steps);
      Bytes packet, compressed;
      failures += starve(state, [&] { actor.writer.add(added.steps()); });
      failures += starve(state, [&] { packet = flushed(actor.writer, round % 2); });
      if (round == 3) continue;  // It is lost.
      failures += starve(state, [&] { ingested(replay, packet); });
      history.insert(history.end(), steps.begin(), steps.end());
      REQUIRE(ingested(replay, packet) == kNoId);
      REQUIRE(replay.store().rows().end() == static_cast<Id>(history.size()));

      compressed = compressed_batch(replay, 40, {});
      Arrays batch(40, config.observations[0].size);
      const CompressedRows rows = parsed_batch(replay, compressed);
      rows.gather(batch.outputs(), nullptr).run();
      for (size_t i = 0; i < 40; ++i)
        REQUIRE(batch[i] == history[static_cast<size_t>(batch.ids[i])]);
    }
  }
  REQUIRE(failures > 1000);
}

TEST_CASE("a sender takes each number once in any order") {
  Random random;
  Sender sender;
  const auto take = [&](uint64_t number) {
    Sender packet = Sender::of_packet(0, number, 0, 1);
    sender.take(packet);
  };
  std::vector<bool> taken(1500);
  for (int round = 0; round < 20'000; ++round) {
    const uint64_t number = random.below(taken.size());
    REQUIRE(sender.has_taken(number) == taken[number]);
    if (!taken[number]) take(number);
    taken[number] = true;
  }
  REQUIRE(sender.taken.size() == 1);
  for (uint64_t number = 2000; number < 9000; number += 2) take(number);
  for (uint64_t number = 2000; number < 9000; ++number) {
    REQUIRE(sender.has_taken(number) == (number % 2 == 0));
  }
}

// As in the bindings, packets are read and batches are decoded outside the lock.
TEST_CASE("threads ingest while others sample compressed and save") {
  const StackShape shape{1, 4, 603};
  Config config = config_for(shape, 300);
  config.prioritized = true;
  Replay replay(config, 0);
  std::atomic<int> writing = 2;
  const auto write = [&](uint64_t identity) {
    Actor actor(config, shape, identity);
    for (int round = 0; round < 40; ++round) {
      actor.writer.add(Arrays(actor.play(10)).steps());
      Packet packet = parsed_packet(replay.store(), flushed(actor.writer, identity));
      const std::lock_guard lock(replay.mutex());
      REQUIRE(replay.ingest(packet) != kNoId);
    }
    --writing;
  };
  std::thread threads[] = {std::thread(write, 1), std::thread(write, 2)};
  for (bool last = false; !last;) {
    last = writing == 0;
    loaded(config, saved(replay));
    std::unique_lock lock(replay.mutex());
    if (replay.mass() == 0) continue;
    const Bytes compressed = compressed_batch(replay, 8, {3, 0.5});
    lock.unlock();
    Arrays batch(8, config.observations[0].size);
    parsed_batch(replay, compressed).gather(batch.outputs(), nullptr).run();
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE(replay.store().rows().end() == 800);
}
