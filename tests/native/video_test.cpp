// A video's planes, with every set of kernels.
#include <doctest/doctest.h>

#include "codec/plane_finder.hpp"
#include "fixtures.hpp"

using namespace testing;

TEST_CASE("planes are found for any colour, and for no frame that has none") {
  Random random;
  ByteVector memory;
  for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
    select_kernels(set->name);
    for (size_t round = 0; round < 90; ++round) {
      const VideoShape shape{32 + 2 * random.below(60), 8};
      const Narrowing video = kNarrowings[3 + round % 3];
      Bytes planes(3 * shape.width * shape.pairs), found(planes.size());
      for (Byte& byte : planes) byte = static_cast<Byte>(random.next());
      Bytes rgb = rgb_of(shape, video, planes);
      REQUIRE(planes_make(shape, video, planes.data(), rgb.data(), memory));
      REQUIRE(find_planes(shape, video, rgb.data(), found.data(), memory));
      REQUIRE(rgb_of(shape, video, found) == rgb);
      rgb[random.below(rgb.size())] ^= 64;
      REQUIRE(!planes_make(shape, video, planes.data(), rgb.data(), memory));
      if (find_planes(shape, video, rgb.data(), found.data(), memory)) {
        REQUIRE(rgb_of(shape, video, found) == rgb);
      }
    }
  }
  select_kernels(available_kernels(0)->name);
}

TEST_CASE("a video's frames come back from their planes") {
  for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
    select_kernels(set->name);
    for (const VideoShape shape : {VideoShape{32, 8}, {70, 61}, {352, 27}, {320, 30}}) {
      const Narrowing video = kNarrowings[3 + shape.pairs % 3];
      Bytes planes(3 * shape.width * shape.pairs);
      Random random{shape.width};
      const auto film = [&] {
        for (size_t at = 0; at < planes.size(); ++at) {
          planes[at] = static_cast<Byte>(90 + at % shape.width / 4 + random.below(4));
        }
        return rgb_of(shape, video, planes);
      };
      std::vector<Step> steps{{film(), film()}};
      while (steps.size() < 6) steps.push_back({steps.back().next_obs, film()});
      const Config config = video_config(shape, 100);
      Replay replay(config, 0);
      replay.add(Arrays(steps).steps());
      REQUIRE(replay.store().chunks()[0].track(0).narrowing == video);
      const auto mapped = on_disk(config, saved(replay));
      for (Replay* source : {&replay, mapped.get()}) {
        Arrays batch(shape.width > 300 ? 70 : 3, planes.size() * 2);  // Many bypass the cache.
        source->sample(batch.ids.size(), {}, 0, batch.outputs());
        for (size_t row = 0; row < batch.ids.size(); ++row) {
          REQUIRE(batch[row] == steps[static_cast<size_t>(batch.ids[row])]);
        }
      }
    }
  }
  select_kernels(available_kernels(0)->name);
}
