#include "support/fork_safe_mutex.hpp"

#include <unordered_set>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace fastframes {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<std::mutex*> members;
};

Registry& registry = *new Registry;  // Never destroyed: a daemon thread may outlive the statics.

#ifndef _WIN32
void lock_all() {
  registry.mutex.lock();
  for (std::mutex* member : registry.members) member->lock();
}

void unlock_all() {
  for (std::mutex* member : registry.members) member->unlock();
  registry.mutex.unlock();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(lock_all, unlock_all, unlock_all);
#endif

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(registry.mutex);
  registry.members.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(registry.mutex);
  registry.members.erase(this);
}

}  // namespace fastframes
