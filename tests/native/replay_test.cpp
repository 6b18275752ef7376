#include <algorithm>
#include <filesystem>

#include "allocations.hpp"
#include "fixtures.hpp"
#include "support/errors.hpp"

using namespace testing;

namespace {

constexpr StackShape kShapes[] = {{1, 4, 603}, {301, 4, 1}, {70, 3, 3}, {1, 1, 257},
                                  {1, 4, 5},   {9, 2, 4},   {330, 2, 3}};

// A buffer beside the list of all that was added to it.
struct Trial {
  Trial(StackShape shape, uint64_t seed) : random{seed} {
    constexpr size_t kCapacities[] = {1, 7, 100, 700, 100'000};
    const bool as_floats = seed % 5 == 4;
    config = config_for(shape, kCapacities[random.below(5)], as_floats);
    config.observations[0].codec = static_cast<Codec>(random.below(5) % 3);
    config.prioritized = random.below(2);
    if (seed % 4 == 3) config.spill.folder = std::filesystem::temp_directory_path().string();
    if (random.below(4) == 0) config.max_bytes = 60'000;
    replay = std::make_unique<Replay>(config, seed);
    for (Id stream = 0; stream <= static_cast<Id>(random.below(3)); ++stream) {
      games.emplace_back(shape, stream, random.next(), as_floats);
    }
  }

  const Rows& rows() const { return replay->store().rows(); }
  size_t size() const { return config.observations[0].size; }
  Id any_id() { return rows().first() + static_cast<Id>(random.below(rows().size())); }

  // A buffer that spills packs what is left over even in an add that fails, as loading does.
  Bytes state() const {
    return config.spill.exists() ? saved(*loaded(config, saved(*replay))) : saved(*replay);
  }

  std::vector<Step> play(size_t count) {
    std::vector<Step> steps;
    while (count-- != 0) steps.push_back(games[random.below(games.size())].step());
    history.insert(history.end(), steps.begin(), steps.end());
    return steps;
  }

  void expect_true(const Arrays& batch) const {
    for (size_t i = 0; i < batch.ids.size(); ++i) {
      REQUIRE((batch.ids[i] == kNoId || batch[i] == history[static_cast<size_t>(batch.ids[i])]));
    }
  }

  void expect_all_true() const {
    std::vector<Id> ids;
    for (Id id = rows().first(); id < rows().end(); ++id) ids.push_back(id);
    Arrays batch(ids.size(), size());
    read_steps(replay->store().content(), ids, {}, batch.outputs());
    expect_true(batch);
  }

  // Runs each kind of call through `attempt`.
  template <class Attempt>
  void round(Attempt attempt) {
    const Arrays added(play(1 + random.below(40)));
    attempt([&] { replay->add(added.steps()); });
    REQUIRE(rows().end() == static_cast<Id>(history.size()));
    REQUIRE(rows().size() <= config.capacity);
    REQUIRE(replay->store().nbytes() <= config.max_bytes);

    const Id id = random.below(2) ? any_id() : rows().end() - 1;
    const Byte flag = history[static_cast<size_t>(id)].terminated ^= true;
    attempt([&] { replay->update({{&id, 1}, {}, {&flag, 0}, {}}); });
    const double priority = 0.1 + random.fraction();
    if (config.prioritized) {
      attempt(
          [&] { replay->update_priorities({&id, 1}, {reinterpret_cast<const Byte*>(&priority)}); });
    }

    Arrays batch(12, size());
    attempt([&] { replay->sample(12, {}, 0.4, batch.outputs()); });
    expect_true(batch);
    Request deferred(batch.outputs());
    deferred.is_deferred = true;
    Decoding frames;
    attempt([&] { frames = replay->sample(12, {}, 0.4, deferred); });
    const Arrays later(play(random.below(2) ? 1 : 20));
    attempt([&] { replay->add(later.steps()); });
    frames.run();
    expect_true(batch);
    const auto boundary = static_cast<Boundary>(random.below(3));
    try {
      attempt([&] { replay->sample_sequences(3, boundary, {}, 0.4, batch.sequences(4)); });
      expect_true(batch);
    } catch (const std::invalid_argument&) {
      REQUIRE(boundary != Boundary::kPad);
      REQUIRE(rows().size() < 50);
    }
  }

  Random random;
  Config config;
  std::unique_ptr<Replay> replay;
  std::vector<Game> games;
  std::vector<Step> history;
};

constexpr auto kJustRun = [](auto call) { call(); };

}  // namespace

TEST_CASE("what comes out is what went in at every simd level") {
  for (uint64_t seed = 0; seed < 48; ++seed) {
    Trial trial(kShapes[seed % 7], seed);
    for (size_t round = 0; round < 50; ++round) {
      const Kernels* set = available_kernels(trial.random.below(3));
      select_kernels(set ? set->name : "portable");
      trial.round(kJustRun);
    }
    trial.expect_all_true();
  }
  select_kernels(available_kernels(0)->name);
}

TEST_CASE("a ring large enough for the arena stays exact") {
  Trial trial({1, 4, 3015}, 0);
  trial.config = config_for({1, 4, 3015}, 2500);
  trial.config.observations[0].codec = Codec::kNone;
  trial.replay = std::make_unique<Replay>(trial.config, 0);
  while (trial.history.size() < 6000) trial.round(kJustRun);
  trial.replay = loaded(trial.config, saved(*trial.replay));
  while (trial.history.size() < 7000) trial.round(kJustRun);
  trial.expect_all_true();
}

TEST_CASE("a loaded buffer goes on as the saved one") {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Trial kept(kShapes[seed % 7], seed), reloaded(kShapes[seed % 7], seed);
    for (size_t round = 0; round < 30; ++round) {
      kept.round(kJustRun);
      reloaded.round(kJustRun);
      const Bytes file = saved(*reloaded.replay);
      REQUIRE(file == saved(*kept.replay));
      reloaded.replay = loaded(reloaded.config, file);
      REQUIRE(reloaded.replay->store().nbytes() == kept.replay->store().nbytes());
    }
  }
}

TEST_CASE("a file on disk and its saved subsets are exact") {
  for (uint64_t seed = 0; seed < 28; ++seed) {
    Trial trial(kShapes[seed % 7], seed);
    for (int round = 0; round < 12; ++round) trial.round(kJustRun);
    if (seed % 2) trial.replay = on_disk(trial.config, saved(*trial.replay));
    std::vector<Id> ids{trial.rows().first()};
    for (Id id = ids[0] + 1; id < trial.rows().end(); ++id) {
      if (trial.random.below(8) != 0) ids.push_back(id);
    }
    Config config = trial.config;
    config.prioritized = false;
    Replay subset(config, 0);
    subset.borrow(*trial.replay, FieldOrder(config), ids);
    trial.expect_all_true();
    trial.replay.reset();
    const auto again = on_disk(config, saved(subset));
    for (Replay* source : {&subset, again.get()}) {
      Arrays batch(50, trial.size());
      source->sample(50, {}, 0, batch.outputs());
      for (Id& id : batch.ids) id = ids[static_cast<size_t>(id)];
      trial.expect_true(batch);
    }
  }
}

TEST_CASE("extending is exact whichever allocation fails") {
  size_t failures = 0;
  for (uint64_t seed = 0; seed < 14; ++seed) {
    Trial trial(kShapes[seed % 7], seed);
    for (int round = 0; round < 3; ++round) {
      trial.round(kJustRun);
      const std::vector<Step> held(trial.history.begin() + trial.rows().first(),
                                   trial.history.end());
      failures += starve([&] { return trial.state(); },
                         [&] {
                           Packet contents = trial.replay->contents(FieldOrder(trial.config));
                           trial.replay->extend(contents);
                         });
      trial.history.insert(trial.history.end(), held.begin(), held.end());
      trial.replay = loaded(trial.config, saved(*trial.replay));
      trial.expect_all_true();
    }
  }
  REQUIRE(failures > 200);
}

TEST_CASE("a call that runs out of memory changes nothing") {
  size_t failures = 0;
  for (uint64_t seed = 0; seed < 18; ++seed) {
    Trial starved(kShapes[seed % 7], seed), fed(kShapes[seed % 7], seed);
    const auto fail_at_each_allocation = [&](auto call) {
      failures += starve([&] { return starved.state(); }, call);
    };
    for (size_t round = 0; round < 8; ++round) {
      starved.round(fail_at_each_allocation);
      fed.round(kJustRun);
      // Loading packs the chunks that there was no memory to pack.
      const auto packed = loaded(starved.config, saved(*starved.replay));
      REQUIRE(saved(*packed) == saved(*fed.replay));
      REQUIRE(packed->store().nbytes() == fed.replay->store().nbytes());
    }
    starved.expect_all_true();
  }
  REQUIRE(failures > 1000);
}

// The checksums are made anew, so the parsers meet the damage. Whatever loads must be safe to use.
TEST_CASE("a forged file is refused or harmless") {
  size_t refused = 0, accepted = 0;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Trial trial(kShapes[seed % 7], seed);
    for (int round = 0; round < 3; ++round) trial.round(kJustRun);
    const Bytes content = content_of(saved(*trial.replay));
    const Arrays more(trial.play(10));
    for (int round = 0; round < 250; ++round) {
      Bytes forged = content;
      for (size_t n = 1 + trial.random.below(3); n != 0; --n) {
        const size_t reach = round % 2 ? forged.size() : std::min<size_t>(forged.size(), 400);
        Byte& byte = forged[trial.random.below(reach)];
        byte =
            static_cast<Byte>(round % 3 ? byte ^ 1 << trial.random.below(8) : trial.random.next());
      }
      try {
        const auto replay = loaded(trial.config, file_of(forged));
        Arrays batch(100, trial.size());
        ++accepted;
        replay->sample(100, {3, 0.9}, 0.4, batch.outputs());
        replay->add(more.steps());
        replay->sample_sequences(10, Boundary::kPad, {}, 0.4, batch.sequences(10));
        loaded(trial.config, saved(*replay));
      } catch (const std::invalid_argument&) {
        ++refused;
      }
    }
  }
  REQUIRE(refused > 500);
  REQUIRE(accepted > 500);
}
