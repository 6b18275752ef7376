#include "support/cpus.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace {

// The quota that is read from a made-up file system with these files.
size_t quota_with(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::temp_directory_path() / ("cpus-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const size_t quota = fastframes::cpu_quota(root.string());
  std::filesystem::remove_all(root);
  return quota;
}

}  // namespace

TEST_CASE("the tightest quota of a control group and its parents counts") {
  const std::pair<const std::string, std::string> nested{"proc/self/cgroup", "0::/pod/job\n"};
  REQUIRE(quota_with({}) == SIZE_MAX);
  REQUIRE(quota_with({nested, {"sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"}}) == SIZE_MAX);
  REQUIRE(quota_with({nested, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}) == 2);
  REQUIRE(quota_with({nested,
                      {"sys/fs/cgroup/pod/cpu.max", "300000 100000\n"},
                      {"sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n"}}) == 3);
  REQUIRE(quota_with({{"proc/self/cgroup", "5:memory:/\n4:cpu,cpuacct:/docker/abc\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 1);
}
