#pragma once

#include <string>

#include "support/bytes.hpp"

namespace fastframes {

// How many CPUs this process can keep busy: those it may run on, or fewer under a container's
// quota. The quota is read once.
size_t usable_cpus();

// The tightest quota of this process's control groups, in CPUs and rounded up, or SIZE_MAX.
// `root` goes before the paths /proc and /sys.
size_t cpu_quota(const std::string& root);

}  // namespace fastframes
