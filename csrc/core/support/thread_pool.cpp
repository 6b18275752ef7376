#include "support/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace fastframes {
namespace {

using Work = std::function<void()>;

std::exception_ptr attempt(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

class Pool {
 public:
  void run(size_t helpers, const Work& work) {
    std::unique_lock lock(mutex_);
    if (work_) return lock.unlock(), work();
    start_threads(helpers);
    work_ = &work;
    wanted_ = helpers;
    lock.unlock();
    for (size_t i = 0; i < helpers; ++i) wake_.notify_one();

    std::exception_ptr error = attempt(work);
    lock.lock();
    wanted_ = 0;
    lock.unlock();
    // A helper's last task usually ends sooner than this thread could sleep and wake.
    for (int i = 0; i < 200 && busy_ != 0; ++i) std::this_thread::yield();
    lock.lock();
    done_.wait(lock, [&] { return busy_ == 0; });
    work_ = nullptr;
    if (auto theirs = std::exchange(error_, nullptr)) error = theirs;
    if (error) std::rethrow_exception(error);
  }

 private:
  void start_threads(size_t count) noexcept {
    try {
      for (; started_ < count; ++started_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {  // The caller can do all the work.
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wake_.wait(lock, [&] { return wanted_ != 0; });
      --wanted_;
      ++busy_;
      const Work& work = *work_;
      lock.unlock();
      std::exception_ptr error = attempt(work);
      lock.lock();
      if (error) error_ = std::move(error);
      if (--busy_ == 0) done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_, done_;
  const Work* work_ = nullptr;
  size_t started_ = 0;
  size_t wanted_ = 0;
  std::atomic<size_t> busy_ = 0;
  std::exception_ptr error_;
};

std::atomic<Pool*> the_pool = nullptr;  // Never destroyed, as its threads never end.
std::atomic<size_t> forks = 0;

#ifndef _WIN32
[[maybe_unused]] const int kForgetsPoolInChild = pthread_atfork(nullptr, nullptr, [] {
  the_pool = nullptr;
  ++forks;
});
#endif

Pool& pool() {
  Pool* current = the_pool;
  if (current) return *current;
  auto fresh = std::make_unique<Pool>();
  return the_pool.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace

size_t fork_count() { return forks; }

size_t threads_for(size_t useful, size_t limit) {
  return useful <= 1 ? 1 : std::min(useful, limit ? limit : usable_cpus());
}

void share_work(size_t threads, const Work& work) {
  threads > 1 ? pool().run(threads - 1, work) : work();
}

}  // namespace fastframes
