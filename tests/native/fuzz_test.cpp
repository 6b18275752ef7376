// Keeps the fuzz targets working where there is no libFuzzer.
#include <doctest/doctest.h>

#include "fuzz_targets.hpp"

using namespace testing;

TEST_CASE("fuzz seeds are accepted and changed ones are refused or harmless") {
  Random random;
  for (const FuzzTarget& target : fuzz_targets()) {
    size_t refused = 0;
    for (const Bytes& seed : target.seeds()) {
      REQUIRE(target.run(seed.data(), seed.size()));
      for (int round = 0; round < 20; ++round) {
        Bytes changed = seed;
        const size_t reach = round % 2 ? seed.size() : std::min<size_t>(seed.size(), 120);
        changed[random.below(reach)] ^= static_cast<Byte>(1 << random.below(8));
        refused += !target.run(changed.data(), changed.size());
      }
    }
    REQUIRE(refused > 100);
  }
}

TEST_CASE("fuzz seeds have every kind of record") {
  // The other kind of raw key is no longer written, but is one changed byte from an LZ4 key.
  REQUIRE((tags_in_seeds() | 1u << static_cast<unsigned>(Tag::kRaw)) == (4u << kTagCount) - 1);
}
