// The kernels of predicted records, against models that go bit by bit. Buffers have exactly the
// documented size, so that AddressSanitizer sees any overrun.
#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include "codec/narrowing.hpp"
#include "kernels/x86.hpp"
#include "support/random.hpp"

namespace planes_test {

using namespace fastframes;
using Bytes = std::vector<Byte>;

std::vector<PlaneKernels> all_sets() {
  std::vector<PlaneKernels> sets;
  for (size_t i = 0; const Kernels* set = available_kernels(i); ++i) {
    sets.push_back(*set->planes);
#ifdef FASTFRAMES_X86
    if (set->planes != &kAvx2Planes) continue;
    sets.push_back(kAvx2Planes);
    sets.back().pack = avx2::pack_without_pext;
#endif
  }
  return sets;
}

Bytes random_bytes(Random& random, size_t size) {
  Bytes bytes(size);
  for (Byte& byte : bytes) byte = static_cast<Byte>(random.next());
  return bytes;
}

// Groups of every width, between runs of zeros of every length. It fills a plane's room.
Bytes random_residuals(Random& random, size_t size) {
  Bytes residuals(plane_room(size));
  const size_t longest_gap = random.below(3) == 0 ? 1 : size_t{1} << random.below(13);
  for (size_t i = 0; i < size;) {
    const size_t width = random.below(9);
    for (const size_t end = std::min(size, i + 1 + random.below(20)); i < end; ++i) {
      residuals[i] = static_cast<Byte>(random.below(1u << width) - (1u << width) / 2);
    }
    if (random.below(8) == 0) i += random.below(longest_gap);
  }
  return residuals;
}

// What docs/file-format.md describes.
Bytes packed_by_model(const Bytes& residuals, size_t size, size_t& count) {
  Bytes entries, groups;
  size_t skipped = 0;
  const auto add_entry = [&](size_t entry) {
    entries.insert(entries.end(), {static_cast<Byte>(entry), static_cast<Byte>(entry >> 8)});
  };
  for (size_t block = 0; block < size; block += 32) {
    size_t entry = 0, shift = 0;
    for (const size_t group : {0u, 16u, 8u, 24u}) {
      const Byte* values = &residuals[block + group];
      size_t width = 0;
      const auto fits = [&](Byte value) {
        return static_cast<Byte>(value + (1 << width) / 2) < (1 << width);
      };
      while (width == 7 || !std::all_of(values, values + 8, fits)) ++width;
      entry |= std::min<size_t>(width, 7) << shift;
      shift += 3;
      for (size_t bit = 0; bit < 8 * width; ++bit) {
        if (bit % 8 == 0) groups.push_back(0);
        groups.back() |= static_cast<Byte>((values[bit / width] >> bit % width & 1) << bit % 8);
      }
    }
    for (; entry != 0 && skipped > 15; skipped -= 16) add_entry(15 << 12);
    if (entry != 0) add_entry(entry | skipped << 12);
    skipped = entry == 0 ? skipped + 1 : 0;
  }
  count = entries.size() / 2;
  entries.insert(entries.end(), groups.begin(), groups.end());
  return entries;
}

TEST_CASE("every set packs and unpacks the documented bytes") {
  Random random{1};
  for (int round = 0; round < 600; ++round) {
    const size_t size = 1 + random.below(round % 10 ? 2500 : kMaxStripPixels);
    const Bytes residuals = random_residuals(random, size);
    const Bytes before = random_bytes(random, plane_room(size));
    size_t count = 0;
    const Bytes expected = packed_by_model(residuals, size, count);
    Bytes padded(expected.size() + kPadding, 0xff);
    std::copy(expected.begin(), expected.end(), padded.begin());
    for (const PlaneKernels& set : all_sets()) {
      Bytes packed((size + 31) / 32 * 34 + kPadding), plane(plane_room(size)), sum = before;
      const PackedSize packed_size = set.pack(residuals.data(), size, packed.data());
      packed.resize(packed_size.bytes);
      REQUIRE(packed == expected);
      REQUIRE(packed_size.entries == count);
      REQUIRE(set.unpack(padded.data(), count, count * kBlockBytes >= size, plane.data()) ==
              &padded[expected.size()]);
      REQUIRE(plane == residuals);
      REQUIRE(set.unpack_onto(padded.data(), count, count * kBlockBytes >= size, sum.data()) ==
              &padded[expected.size()]);
      for (size_t i = 0; i < size; ++i) REQUIRE(sum[i] == static_cast<Byte>(before[i] + plane[i]));

      size_t first_count = 0;
      REQUIRE(set.cost(sum.data(), before.data()) ==
              packed_by_model(residuals, 128, first_count).size());
    }
  }
}

TEST_CASE("every set takes rows apart and sums them up") {
  Random random{2};
  for (int round = 0; round < 1000; ++round) {
    const size_t stride = kMinStride + random.below(200), size = 1 + random.below(10 * stride);
    const Bytes plane = random_bytes(random, plane_room(size));
    const Bytes before = random_bytes(random, plane_room(size));
    for (const PlaneKernels& set : all_sets()) {
      Bytes residuals = random_bytes(random, plane_room(size));
      set.differentiate(plane.data(), size, stride, residuals.data());
      for (size_t i = 0; i < size; ++i) {
        const Byte prediction = i >= stride ? plane[i - stride] : i != 0 ? plane[i - 1] : Byte{0};
        REQUIRE(residuals[i] == static_cast<Byte>(plane[i] - prediction));
      }
      const bool add = round % 2;
      Bytes sum = before;
      set.integrate(residuals.data(), size, stride, sum.data(), add);
      for (size_t i = 0; i < size; ++i)
        REQUIRE(sum[i] == static_cast<Byte>(plane[i] + add * before[i]));
    }
  }
}

TEST_CASE("every set separates and combines any pixels") {
  Random random{3};
  for (int round = 0; round < 1500; ++round) {
    const size_t pixels = 2 + random.below(300);
    const size_t channels = round % 4 ? 1 + random.below(kMaxChannels) : 3;
    const size_t channel_step = random.below(3) ? 1 : pixels, room = plane_room(pixels);
    const StripShape shape{pixels, channels, channel_step, room, random.below(2) == 0};
    const Bytes frame = random_bytes(random, pixels * channels);
    const Bytes previous = round % 3 ? random_bytes(random, frame.size()) : Bytes(frame.size());
    Bytes change = frame;
    for (size_t i = 0; i < frame.size(); ++i) change[i] -= previous[i];
    const auto at = [&](size_t c, size_t i) {
      return change[channel_step == 1 ? i * channels + c : c * pixels + i];
    };
    for (const PlaneKernels& set : all_sets()) {
      Bytes planes(channels * room);
      set.separate(frame.data(), round % 3 ? previous.data() : nullptr, shape, planes.data());
      for (size_t c = 0; c < channels; ++c) {
        const size_t green = shape.colour ? green_of(c, channels) : c;
        for (size_t i = 0; i < pixels; ++i) {
          REQUIRE(planes[c * room + i] ==
                  static_cast<Byte>(at(c, i) - (green != c) * at(green, i)));
        }
      }
      const size_t skip = random.below(8) * (round % 2 ? 16 : 1);
      Bytes combined(skip + frame.size());
      set.combine(planes.data(), shape, &combined[skip], random.below(2));
      kernels().fence();
      REQUIRE(std::equal(change.begin(), change.end(), &combined[skip]));
    }
  }
}

TEST_CASE("every set narrows only floats that come back bit for bit") {
  for (const Narrowing narrowing : std::span(kNarrowings).first(3)) {
    std::vector<float> floats;
    Bytes bytes;
    for (int i = 0; i < 600; ++i) {
      const auto k = static_cast<float>(bytes.emplace_back(static_cast<Byte>(i * 7)));
      floats.push_back(narrowing == Narrowing::kOver255      ? k / 255
                       : narrowing == Narrowing::kTimes255th ? k * (1.0f / 255)
                                                             : k);
    }
    auto* raw = reinterpret_cast<Byte*>(floats.data());
    for (const PlaneKernels& set : all_sets()) {
      Bytes narrowed(600);
      REQUIRE(set.narrow(raw, 600, scale_of(narrowing), narrowed.data()));
      REQUIRE(narrowed == bytes);
      // Minus zero, the least number above it, infinity, NaN, 256, -1, and the next after 1.
      for (const uint32_t bits :
           {0x80000000u, 1u, 0x7f800000u, 0x7fc00001u, 0x43800000u, 0xbf800000u, 0x3f800001u}) {
        for (const size_t at : {0u, 300u, 599u}) {
          Bytes changed(raw, raw + 4 * 600);
          store(&changed[4 * at], bits);
          REQUIRE(!set.narrow(changed.data(), 600, scale_of(narrowing), narrowed.data()));
        }
      }
    }
  }
}

}  // namespace planes_test
