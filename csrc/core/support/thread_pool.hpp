#pragma once

#include <functional>

#include "support/bytes.hpp"

namespace fastframes {

// The number of CPUs that this process may run on.
size_t usable_cpus();

// Runs `work` on the calling thread, and on up to `threads - 1` pool threads that wake before it
// is done, so each run must take its tasks from a common queue. Rethrows what any of them threw.
// The one pool starts threads on demand. They sleep when idle, and a forked child starts its own.
// While it serves one caller, others work alone.
void share_work(size_t threads, const std::function<void()>& work);

}  // namespace fastframes
