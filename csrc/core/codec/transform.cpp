#include "codec/transform.hpp"

#include <algorithm>
#include <stdexcept>

#include "support/random.hpp"

namespace fastframes {
namespace {

void require(bool condition) {
  if (!condition) throw std::invalid_argument("a transform does not suit its images");
}

bool is_number(char kind, size_t size) {
  if (kind == 'b' || kind == 'B') return size == (kind == 'b' ? 1 : 2);
  if (!std::has_single_bit(size) || size > 8) return false;
  return kind == 'i' || kind == 'u' || (kind == 'f' && size > 1);
}

// `length` of the window lies in `whole`, after a move by up to `shift`.
std::int32_t place_in(size_t whole, size_t length, size_t shift, Random* random) {
  const size_t spare = whole - length;
  // torchvision rounds half of it to the even side.
  if (!random) return static_cast<std::int32_t>(spare / 2 + (spare % 4 == 3));
  const Id place = static_cast<Id>(random->below(spare + 2 * shift + 1)) - static_cast<Id>(shift);
  // Further out, a window has the same pixels: all are of the edge.
  return static_cast<std::int32_t>(
      std::clamp(place, 1 - static_cast<Id>(length), static_cast<Id>(whole) - 1));
}

float of_float16(std::uint16_t bits) {
  const uint32_t size = (bits & 0x7fffu) << 13;
  const float value = size >= 0x0f800000 ? std::bit_cast<float>(size | 0x7f800000)
                                         : std::bit_cast<float>(size) * 0x1p112f;
  return bits & 0x8000 ? -value : value;
}

template <class T, class Cast>
void cast_each(const Byte* __restrict from, size_t count, bool is_swapped, Byte* __restrict to,
               Cast cast) {
  for (size_t i = 0; i < count && !is_swapped; ++i) {
    store<float>(to + 4 * i, cast(load<T>(from + i * sizeof(T))));
  }
  for (size_t i = 0; i < count && is_swapped; ++i) {
    Byte bytes[sizeof(T)] = {};
    std::reverse_copy(from + i * sizeof(T), from + (i + 1) * sizeof(T), bytes);
    store<float>(to + 4 * i, cast(load<T>(bytes)));
  }
}

}  // namespace

Transform::Transform(const Source& source, const Form& form) : source_(source), form_(form) {
  size_t size = 1;
  for (const size_t length :
       {source.images, source.height, source.width, source.channels, source.item_size}) {
    require(length != 0 && length <= kMaxObservationBytes / size);
    size *= length;
  }
  require(form.height - 1 < source.height && form.width - 1 < source.width);
  require(form.shift <= kMaxObservationBytes);
  if (!form.type) return;
  const size_t count = form.means.size();
  require(is_number(source.kind, source.item_size) && count != 0 && count <= planes());
  require(form.deviations.size() == count && form.channel_step - 1 < planes());

  // Planar images each have one channel's numbers all over. The others all have one pattern.
  const bool has_pattern = !is_planar() && count > 1;
  if (has_pattern)
    period_ = (kValuesAtOnce + source.channels - 1) / source.channels * source.channels;
  const bool divides = std::any_of(form.deviations.begin(), form.deviations.end(),
                                   [](float deviation) { return deviation != 1; });
  if (!divides && keeps_zeros()) return;
  for (size_t table = 0; table < (has_pattern ? 1 : count); ++table) {
    for (size_t i = 0; i < period_ + kValuesAtOnce; ++i) {
      const size_t channel = has_pattern ? i / form.channel_step % count : table;
      means_.push_back(form.means[channel]);
      if (divides) deviations_.push_back(form.deviations[channel]);
    }
  }
}

size_t Transform::output_item_size() const {
  return !form_.type ? source_.item_size : form_.type == Float::kFloat32 ? 4 : 2;
}

bool Transform::keeps_zeros() const {
  return std::all_of(form_.means.begin(), form_.means.end(), [](float mean) { return mean == 0; });
}

Window Transform::window(uint64_t seed) const {
  Random random{Random{seed ^ (uint64_t{source_.height} << 32 | source_.width)}.next()};
  Random* const from = form_.is_random ? &random : nullptr;
  const std::int32_t top = place_in(source_.height, form_.height, form_.shift, from);
  return {top, place_in(source_.width, form_.width, form_.shift, from)};
}

Conversion Transform::conversion(size_t image) const {
  const size_t count = form_.means.size();
  const size_t table = is_planar() && count > 1 ? image / form_.channel_step % count : 0;
  const auto part = [start = table * (period_ + kValuesAtOnce)](const std::vector<float>& all) {
    return all.empty() ? nullptr : all.data() + start;
  };
  return {Input::kFloat32, *form_.type, {}, part(means_), part(deviations_), period_};
}

std::optional<Input> Transform::input() const {
  const auto [kind, size] = std::pair(source_.kind, source_.item_size);
  if (kind == 'u' && size == 1) return Input::kUint8;
  if (source_.is_swapped) return std::nullopt;
  if (kind == 'u' && size == 2) return Input::kUint16;
  return kind == 'f' && size == 4 ? std::optional(Input::kFloat32) : std::nullopt;
}

void Transform::to_float32(const Byte* from, size_t count, Byte* to) const {
  const auto with = [&]<class T>(T, auto cast) {
    cast_each<T>(from, count, source_.is_swapped, to, cast);
  };
  const auto as = [&](auto zero) { with(zero, [](auto x) { return static_cast<float>(x); }); };
  const size_t size = source_.item_size;
  switch (source_.kind) {
    case 'b': return with(Byte{}, [](Byte x) { return x != 0 ? 1.0f : 0.0f; });
    case 'B':
      return with(std::uint16_t{}, [](uint32_t x) { return std::bit_cast<float>(x << 16); });
    case 'f':
      if (size == 2) return with(std::uint16_t{}, [](std::uint16_t x) { return of_float16(x); });
      return size == 4 ? as(float{}) : as(double{});
    case 'u': return size == 2 ? as(std::uint16_t{}) : size == 4 ? as(uint32_t{}) : as(uint64_t{});
    default:
      if (size <= 2) return size == 1 ? as(std::int8_t{}) : as(std::int16_t{});
      return size == 4 ? as(std::int32_t{}) : as(std::int64_t{});
  }
}

}  // namespace fastframes
