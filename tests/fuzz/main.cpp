// libFuzzer's entry points. `--target=NAME` picks one of fuzz_targets(), and `--seeds=FOLDER` has
// its seeds written there first. libFuzzer leaves flags with two dashes alone.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "fuzz_targets.hpp"

namespace {

const testing::FuzzTarget* target = nullptr;

std::string flag(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return std::string(argument.substr(prefix.size()));
  }
  return "";
}

void write_seeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  size_t number = 0;
  for (const testing::Bytes& seed : target->seeds()) {
    std::ofstream(folder / ("seed-" + std::to_string(number++)), std::ios::binary)
        .write(reinterpret_cast<const char*>(seed.data()), static_cast<long>(seed.size()));
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static doctest::Context context;  // A failed assertion then aborts, which libFuzzer reports.
  context.setAsDefaultForAssertsOutOfTestCases();
  const std::span arguments(*argv, static_cast<size_t>(*argc));
  for (const testing::FuzzTarget& each : testing::fuzz_targets()) {
    if (flag(arguments, "--target=") == each.name) target = &each;
  }
  if (!target) {
    std::fputs("give one of:", stderr);
    for (const auto& each : testing::fuzz_targets())
      std::fprintf(stderr, " --target=%s", each.name);
    std::fputs("\n", stderr);
    std::exit(2);
  }
  if (const std::string folder = flag(arguments, "--seeds="); !folder.empty()) write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  target->run(data, size);
  return 0;
}
