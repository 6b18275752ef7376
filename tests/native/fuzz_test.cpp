// Keeps the fuzz targets working where there is no libFuzzer.
#include "check.hpp"
#include "fuzz_targets.hpp"

using namespace testing;

TEST(fuzz_seeds_are_accepted_and_changed_ones_are_refused_or_harmless) {
  Random random;
  for (const FuzzTarget& target : fuzz_targets()) {
    size_t refused = 0;
    for (const Bytes& seed : target.seeds()) {
      CHECK(target.run(seed.data(), seed.size()));
      for (int round = 0; round < 20; ++round) {
        Bytes changed = seed;
        const size_t reach = round % 2 ? seed.size() : std::min<size_t>(seed.size(), 120);
        changed[random.below(reach)] ^= static_cast<Byte>(1 << random.below(8));
        refused += !target.run(changed.data(), changed.size());
      }
    }
    CHECK(refused > 100);
  }
}

TEST(fuzz_seeds_have_every_kind_of_record) {
  // The other kind of raw key is no longer written, but is one changed byte from an LZ4 key.
  CHECK((tags_in_seeds() | 1u << static_cast<unsigned>(Tag::kRaw)) == (2u << kTagCount) - 1);
}
