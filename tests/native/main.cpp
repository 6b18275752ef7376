// Runs the tests whose names contain the argument, or all of them.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "check.hpp"

namespace {

auto& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

}  // namespace

bool testing::add_test(const char* name, void (*body)()) {
  return tests().emplace(name, body).second;
}

int main(int argc, char** argv) {
  int count = 0;
  for (const auto& [name, body] : tests()) {
    if (argc > 1 && name.find(argv[1]) == std::string::npos) continue;
    std::printf("%s\n", name.c_str());
    std::fflush(stdout);
    body();
    ++count;
  }
  std::printf("native tests: %d ok\n", count);
  return count == 0;
}
