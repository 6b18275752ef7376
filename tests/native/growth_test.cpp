// Appending to a file, and following it.
#include <atomic>
#include <map>
#include <thread>

#include "allocations.hpp"
#include "fixtures.hpp"
#include "growth/appender.hpp"
#include "support/files.hpp"

using namespace testing;

namespace {

constexpr uint64_t kStart = 450;  // so that the first header has to move on to the next sector

struct Recording {
  Recording(StackShape shape, uint64_t seed)
      : config(config_for(shape, kMaxHeld)),
        log(std::make_shared<EntryLog>(file.descriptor(), "", Published{kStart})),
        appender(config, "fields", {}, log),
        random{seed} {
    for (Id stream = 0; stream < 3; ++stream) games.emplace_back(shape, stream, random.next());
  }

  // `run` makes each call.
  template <class Run>
  void round(Run run) {
    std::vector<Step> steps;
    for (size_t n = 1 + random.below(6); n != 0; --n)
      steps.push_back(games[random.below(3)].step());
    const Arrays arrays(steps);
    run([&] { appender.add(arrays.steps()); });
    for (const Step& step : steps) {
      waiting[step.stream].push_back(step);
      if (step.terminated) publish(step.stream);
    }
    if (random.below(15) == 0) {
      const auto stream = static_cast<Id>(random.below(3));
      REQUIRE(appender.discard(stream) == std::exchange(waiting[stream], {}).size());
    } else if (random.below(15) == 0) {
      run([&] { appender.flush({0, 1, 2}); });
      for (Id stream = 0; stream < 3; ++stream) publish(stream);
    }
  }

  void publish(Id stream) {
    for (Step& step : std::exchange(waiting[stream], {})) published.push_back(std::move(step));
  }

  void expect_in(Replay& replay) const {
    REQUIRE(replay.store().rows().size() == published.size());
    if (published.empty()) return;
    Arrays batch(40, config.observations[0].size);
    replay.sample(40, {}, 0, batch.outputs());
    for (size_t i = 0; i < 40; ++i) REQUIRE(batch[i] == published[size_t(batch.ids[i])]);
  }

  Config config;
  TemporaryFile file{Bytes(kStart)};
  std::shared_ptr<EntryLog> log;
  Appender appender;
  Random random;
  std::vector<Game> games;
  std::map<Id, std::vector<Step>> waiting;
  std::vector<Step> published;
};

}  // namespace

TEST_CASE("what is published is read, whichever allocation of the writer fails") {
  size_t failures = 0;
  uint64_t seed = 0;
  for (const StackShape shape : {StackShape{1, 4, 201}, {131, 4, 1}, {1, 1, 90'000}}) {
    Recording recording(shape, ++seed);
    Replay dataset(recording.config, 0), loaded(recording.config, 0);
    Follower mapping({"", true}, kStart), copying({"", false}, kStart);
    const auto state = [&] { return recording.log->published().end; };
    for (int round = 0; round < 60; ++round) {
      recording.round([&](auto call) { failures += starve(state, call); });
      follow(mapping, recording.file, dataset);
      follow(copying, recording.file, loaded);
      if (round % 10 != 9) continue;
      recording.expect_in(dataset);
      recording.expect_in(loaded);
    }
    REQUIRE(!recording.published.empty());
  }
  REQUIRE(failures > 500);
}

TEST_CASE("threads follow a file while it is written") {
  Recording recording({1, 2, 3000}, 0);
  Replay dataset(recording.config, 0);
  Follower follower({"", true}, kStart);
  std::atomic<bool> is_done = false;
  std::thread reader([&] {
    while (!is_done) follow(follower, recording.file, dataset);
  });
  for (int round = 0; round < 200; ++round) recording.round([](auto call) { call(); });
  is_done = true;
  reader.join();
  follow(follower, recording.file, dataset);
  recording.expect_in(dataset);
}
