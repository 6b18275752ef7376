#include "support/cpus.hpp"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace fastframes {
namespace {

// Version 2 has both numbers in one file, or "max" for no quota. Version 1 has -1 for none.
size_t quota_in(const std::string& folder) {
  long long quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<size_t>((quota - 1) / period + 1) : SIZE_MAX;
}

}  // namespace

size_t cpu_quota(const std::string& root) {
  size_t least = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "number:controllers:path". Version 2 names no controllers.
  for (std::string number, controllers, path;
       getline(getline(getline(groups, number, ':'), controllers, ':'), path);) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!has_cpu && !controllers.empty()) continue;
    const std::string mount = root + (has_cpu ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
    // A quota on any group above counts too, and a container may see its own group at the top.
    for (;; path.erase(path.rfind('/'))) {
      least = std::min(least, quota_in(mount + path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return least;
}

size_t usable_cpus() {
#ifdef __linux__
  static std::atomic<size_t> quota = 0;  // Not behind a guard, which a fork could leave locked.
  if (quota == 0) quota = cpu_quota("");
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) {
    return std::min<size_t>(quota, static_cast<size_t>(CPU_COUNT(&set)));
  }
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

}  // namespace fastframes
