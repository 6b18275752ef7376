#pragma once

#include <functional>

#include "support/cpus.hpp"

namespace fastframes {

// How many threads to use for work that could keep `useful` busy. A `limit` of 0 is usable_cpus().
size_t threads_for(size_t useful, size_t limit);

// Runs `work` on the calling thread, and on up to `threads - 1` pool threads that wake before it
// is done, so each run must take its tasks from a common queue. Rethrows what any of them threw.
// The one pool starts threads on demand. They sleep when idle, and a forked child starts its own.
// While it serves one caller, others work alone.
void share_work(size_t threads, const std::function<void()>& work);

// It differs between a process and its forked child, which has none of the parent's other threads.
size_t fork_count();

}  // namespace fastframes
