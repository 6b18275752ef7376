// Transforms with every set of kernels, against a model that goes value by value. Each output has
// exactly its size, so that AddressSanitizer sees any overrun.
#include <doctest/doctest.h>

#include <cmath>

#include "fixtures.hpp"

namespace transform_test {

using namespace testing;

// The nearest number with so many bits after its first, and none below 2^least. Ties go to even.
double rounded(double value, int bits, int least) {
  const int step = std::max(std::ilogb(value == 0 ? 1 : value) - bits, least);
  return std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
}

double value_of(Float type, const Byte* bytes) {
  if (type == Float::kFloat32) return load<float>(bytes);
  const uint32_t bits = load<std::uint16_t>(bytes), exponent = bits >> 10 & 31;
  if (type == Float::kBfloat16) return std::bit_cast<float>(bits << 16);
  const double size = std::ldexp((bits & 1023) + (exponent ? 1024 : 0),
                                 static_cast<int>(std::max(exponent, 1u)) - 25);
  return bits >> 15 ? -size : size;
}

bool is_right(const Transform& transform, const Byte* from, const Byte* to, size_t channel) {
  const Transform::Form& form = transform.form();
  const size_t size = transform.source().item_size;
  if (!form.type) return same_bytes(from, to, size);
  float x = size == 4 ? load<float>(from) : static_cast<float>(*from) / 255;
  if (size == 2) x = load<std::uint16_t>(from);
  const size_t number = channel % form.means.size();
  x = (x - form.means[number]) / form.deviations[number];
  return value_of(*form.type, to) == (form.type == Float::kFloat32   ? x
                                      : form.type == Float::kFloat16 ? rounded(x, 10, -24)
                                                                     : rounded(x, 7, -133));
}

bool is_right(const Transform& transform, const Bytes& from, const Byte* to, Window window) {
  const auto [images, height, width, channels, size, kind, is_swapped] = transform.source();
  const Transform::Form& form = transform.form();
  const auto clamped = [](size_t place, Id start, size_t length) {
    return static_cast<size_t>(
        std::clamp<Id>(static_cast<Id>(place) + start, 0, static_cast<Id>(length) - 1));
  };
  const size_t area = form.height * form.width;
  for (size_t i = 0; i < images * area * channels; ++i) {
    const size_t image = i / (area * channels);
    const size_t pixel = (form.channels_first ? i : i / channels) % area;
    const size_t channel = (form.channels_first ? i / area : i) % channels;
    const size_t y = clamped(pixel / form.width, window.top, height);
    const size_t x = clamped(pixel % form.width, window.left, width);
    const Byte* source = &from[(((image * height + y) * width + x) * channels + channel) * size];
    if (!is_right(transform, source, to + i * transform.output_item_size(), channel)) return false;
  }
  return true;
}

// A slope with some noise, which is predicted, or else a still picture with a few changes.
Bytes next_frame(Random& random, const Transform::Source& source, Bytes frame, bool is_filmed) {
  const size_t count = source.height * source.width * source.channels;
  const bool is_first = frame.empty();
  frame.resize(count * source.item_size);
  for (size_t i = 0; i < count; ++i) {
    if (!is_filmed && !is_first && random.below(200) != 0) continue;
    const size_t value =
        is_filmed ? i / source.channels % source.width + random.below(4) : random.below(256);
    if (source.item_size == 1) frame[i] = static_cast<Byte>(value);
    if (source.item_size == 2) store(&frame[2 * i], static_cast<std::uint16_t>(value * 3));
    if (source.item_size == 4)
      store(&frame[4 * i], static_cast<float>(value % 256) / (source.height % 2 ? 255 : 8));
  }
  return frame;
}

Transform random_transform(Random& random) {
  const size_t size = size_t{1} << random.below(3) * random.below(2);
  const Transform::Source source{1 + random.below(2),
                                 4 + random.below(70),
                                 4 + random.below(130),
                                 1 + random.below(2) * (1 + random.below(3)),
                                 size,
                                 size == 4 ? 'f' : 'u'};
  const auto cropped = [&](size_t side) { return side - random.below(2) * random.below(side); };
  Transform::Form form{cropped(source.height), cropped(source.width),
                       random.below(8) == 0 ? 300 : random.below(6), true, random.below(2) == 0};
  if (random.below(4) != 0) form.type = static_cast<Float>(random.below(3));
  const size_t steps = random.below(3);
  if (steps != 0) form.means = form.deviations = {};
  for (size_t c = 0; steps != 0 && c < source.channels; ++c) {
    form.means.resize(c + 1, static_cast<float>(random.fraction()));
    form.deviations.resize(c + 1, steps == 1 ? 1 : static_cast<float>(random.fraction() + 0.1));
  }
  return {source, form};
}

TEST_CASE("every set transforms every kind of track as the model does") {
  Random random{1};
  size_t predicted = 0;
  for (int round = 0; round < 150; ++round) {
    const Transform transform = random_transform(random);
    const Transform::Source& source = transform.source();
    Field field{{}, source.item_size, transform.input_size()};
    for (const size_t length : {source.images, source.height, source.width, source.channels}) {
      field.shape.push_back(static_cast<std::intptr_t>(length));
    }
    field.width_axis = 2;
    field.is_float32 = source.item_size == 4;
    field.codec = round % 8 == 0 ? Codec::kNone : Codec::kDelta;
    Config config = config_for({1, 1, field.size}, 10);
    config.observations[0] = field;

    std::vector<Bytes> frames(1), observations(4);
    for (size_t i = 0; i < 5; ++i)
      frames.push_back(next_frame(random, source, frames.back(), round % 3));
    for (size_t i = 0; i < 4 * source.images; ++i) {
      const Bytes& frame = frames[1 + i / source.images + i % source.images];
      Bytes& observation = observations[i / source.images];
      observation.insert(observation.end(), frame.begin(), frame.end());
    }
    Replay replay(config, 0);
    for (size_t i = 0; i < 3; ++i)
      replay.add(Arrays({{observations[i], observations[i + 1]}}).steps());
    const Row& row = replay.store().rows()[2];
    const TrackView track = replay.store().chunks()[row.chunk].track(0);
    predicted += !track.plain && track.key(0).tag == Tag::kPredictedKey;

    const char* const before = kernels().name;
    for (size_t set = 0; available_kernels(set); ++set) {
      select_kernels(available_kernels(set)->name);
      const size_t offset = random.below(4) == 0 ? random.below(64) : 4 * random.below(16);
      std::vector<Bytes> outputs(2, Bytes(offset + transform.output_size()));
      const Target targets[] = {
          {row.step, &outputs[0][offset], transform.window(random.next())},
          {row.step + size_t{1}, &outputs[1][offset], transform.window(random.next())}};
      TrackReader(random.below(2)).read(track, targets, &transform);
      for (size_t i = 0; i < 2; ++i) {
        REQUIRE_MESSAGE(is_right(transform, observations[2 + i], targets[i].to, targets[i].window),
                        "round ", round, " with ", doctest::String(kernels().name));
      }
    }
    select_kernels(before);
  }
  REQUIRE(predicted > 40);
}

}  // namespace transform_test
