#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <doctest/doctest.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "fixtures.hpp"
#include "replay/decode/prefetcher.hpp"

using namespace testing;

namespace {

constexpr StackShape kShape{1, 4, 7056};
constexpr size_t kSize = 4 * 7056;

// Threads that add to one buffer, change it and sample it, with the pool's help, until destroyed.
class Traffic {
 public:
  explicit Traffic(bool spills = false) : config(make_config(spills)), replay(config, 0) {
    for (Id stream = 0; stream < 2; ++stream) {
      repeat([this, game = Game(kShape, stream, 5)]() mutable {
        const std::vector<Step> steps{game.step(), game.step()};
        const Arrays arrays(steps);
        const std::lock_guard lock(replay.mutex());
        if (history.size() % 140 == 138) replay.clear();
        replay.add(arrays.steps());
        history.insert(history.end(), steps.begin(), steps.end());
      });
    }
    while (added() == 0) std::this_thread::yield();
    repeat([this] { expect_true(replay, replay.mutex()); });
    repeat([this, prefetcher = Prefetcher()]() mutable { prefetch_batches(prefetcher); });
    repeat([this, random = Random{1}]() mutable {
      const std::lock_guard lock(replay.mutex());
      const Id id = replay.store().rows().end() - 1 - static_cast<Id>(random.below(200));
      const double value = 1 + random.fraction();
      const Source source{reinterpret_cast<const Byte*>(&value)}, columns[] = {source, {}};
      const Byte flag = random.below(2) != 0;
      replay.update({{&id, 1}, columns, {}, {&flag}});
      replay.update_priorities({&id, 1}, source);
    });
  }

  ~Traffic() {
    done_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  size_t added() {
    const std::lock_guard lock(replay.mutex());
    return history.size();
  }

  // As in the bindings, only the draw is under the lock.
  static Decoding draw(Replay& sampled, std::mutex& mutex, Arrays& batch) {
    Request request(batch.outputs());
    request.is_deferred = true;
    const std::lock_guard lock(mutex);
    return sampled.sample(batch.ids.size(), {}, 0.4, request);
  }

  void expect_true(const Arrays& batch) {
    const std::lock_guard lock(replay.mutex());
    for (size_t i = 0; i < batch.ids.size(); ++i) {
      CHECK(batch[i] == history[static_cast<size_t>(batch.ids[i])]);
    }
  }

  void expect_true(Replay& sampled, std::mutex& mutex) {
    Arrays batch(32, kSize);
    draw(sampled, mutex, batch).run();
    expect_true(batch);
  }

  // Of three batches, the second is given up in mid-decode.
  void prefetch_batches(Prefetcher& prefetcher) {
    Arrays batches[] = {{32, kSize}, {32, kSize}, {32, kSize}};
    std::unique_ptr<Prefetcher::Ticket> tickets[3];
    for (int i = 0; i < 3; ++i) {
      tickets[i] = prefetcher.submit(draw(replay, replay.mutex(), batches[i]));
    }
    for (int i : {0, 2}) {
      tickets[i]->finish();
      tickets[1].reset();
      CHECK(tickets[i]->is_done());
      expect_true(batches[i]);
    }
  }

  const Config config;
  Replay replay;
  std::vector<Step> history;  // guarded by the buffer's mutex

 private:
  static Config make_config(bool spills) {
    Config config = config_for(kShape, 200);
    if (spills) config.spill.folder = std::filesystem::temp_directory_path().string();
    config.prioritized = true;
    config.threads = 3;
    config.max_bytes = 400'000;
    return config;
  }

  template <class Call>
  void repeat(Call call) {
    threads_.emplace_back([this, call]() mutable {
      for (; !done_; std::this_thread::sleep_for(std::chrono::microseconds(500))) call();
    });
  }

  std::atomic<bool> done_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace

TEST_CASE("threads add sample update and save at once") {
  Traffic traffic;
  Traffic other(true);  // It competes for the pool.
  for (int saves = 0; saves < 10 || traffic.added() < 600; ++saves) {
    const auto open = saves % 2 ? loaded : on_disk;
    traffic.expect_true(*open(traffic.config, saved(traffic.replay)), traffic.replay.mutex());
  }
}

TEST_CASE("threads encode large adds and large frames as one thread does") {
  for (const auto& [shape, count] : {std::pair{kShape, 60}, {{1, 1, 67 * 6400}, 1}}) {
    Bytes files[2];
    for (const size_t threads : {1, 3}) {
      Config config = config_for(shape, 500);
      config.threads = threads;
      Replay replay(config, 0);
      Game games[] = {{shape, 0, 1}, {shape, 1, 2}, {shape, 2, 4}};
      std::vector<Step> history;
      for (int round = 0; round < 5; ++round) {
        std::vector<Step> steps;
        for (int i = 0; i < count; ++i) steps.push_back(games[i % 3].step());
        replay.add(Arrays(steps).steps());
        history.insert(history.end(), steps.begin(), steps.end());
      }
      Arrays batch(8, config.observations[0].size);
      replay.sample(8, {}, 0.4, batch.outputs());
      for (size_t i = 0; i < 8; ++i) CHECK(batch[i] == history[static_cast<size_t>(batch.ids[i])]);
      files[threads / 2] = saved(replay);
    }
    CHECK(files[0] == files[1]);
  }
}

#ifndef _WIN32
// Sanitizers' own locks are not safe across fork, so Python's tests cover the child in depth. This
// shows that the buffer's mutex arrives free.
TEST_CASE("a forked child finds the mutex free") {
  Traffic traffic;
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(!traffic.replay.mutex().try_lock());
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
  }
}
#endif
