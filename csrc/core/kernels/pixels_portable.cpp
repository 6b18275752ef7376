// Plain loops, which compilers turn into the vectors that the CPU has. Conversions take a piece
// through one loop after another: with arrays for vectors, the fused loops of pixels_loops.hpp are
// slower, and take a minute to compile.
#include <algorithm>

#include "kernels/pixels_loops.hpp"

namespace fastframes {
namespace {

// As much of a `Simd` as reading rows needs.
struct Pixels {
  struct Bytes {
    template <class Value>
    static Bytes of(Value value) {
      Bytes bytes;
      for (size_t i = 0; i < sizeof(Bytes); ++i) bytes.values[i] = static_cast<Byte>(value(i));
      return bytes;
    }
    Bytes operator+(const Bytes& other) const {
      return of([&](size_t i) { return values[i] + other.values[i]; });
    }

    Byte values[16];
  };

  static Bytes bytes(Byte value) {
    return Bytes::of([=](size_t) { return value; });
  }
  static Bytes blend(const Bytes& a, const Bytes& b, const Bytes& mask) {
    return Bytes::of(
        [&](size_t i) { return (a.values[i] & ~mask.values[i]) | (b.values[i] & mask.values[i]); });
  }
  static Bytes shuffled(const Byte* low, const Bytes& order) {
    return Bytes::of([&](size_t i) { return low[order.values[i]]; });
  }
  static void stream(Byte* to, const Bytes& vector) { put_vector(to, vector); }
};

// Both round to the nearest, with ties to even.
uint32_t float16_of(float value) {
  constexpr uint32_t kInfinity = 0x7f800000, kTooLarge = 0x47800000, kLeastNormal = 0x38800000;
  const uint32_t bits = std::bit_cast<uint32_t>(value), size = bits & 0x7fffffff;
  // Adding a half leaves a small value's multiples of 2^-24 in the low bits.
  const uint32_t small = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5f) - 0x3f000000;
  const uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  const uint32_t large = size > kInfinity ? 0x7e00 | (size >> 13 & 0x3ff) : 0x7c00;
  return (bits >> 16 & 0x8000) | (size >= kTooLarge ? large : size < kLeastNormal ? small : normal);
}

uint32_t bfloat16_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

constexpr size_t kPiece = 256;  // values

void widen(const Byte* from, size_t count, const Conversion& how, float* to) {
  if (how.from == Input::kUint8) {
    const auto [times, factor] = how.scale;
    for (size_t i = 0; i < count; ++i) {
      to[i] = static_cast<float>(static_cast<std::uint16_t>(from[i] * times)) * factor;
    }
  } else if (how.from == Input::kUint16) {
    for (size_t i = 0; i < count; ++i) to[i] = load<std::uint16_t>(from + 2 * i);
  } else {
    std::memcpy(to, from, count * sizeof(float));
  }
}

// Returns the next phase. It goes on to a multiple of kValuesAtOnce.
size_t normalise(float* values, size_t count, const Conversion& how, size_t phase) {
  for (float* const end = values + count; values < end; values += kValuesAtOnce) {
    for (size_t i = 0; i < kValuesAtOnce; ++i) values[i] -= how.means[phase + i];
    if (how.deviations) {
      for (size_t i = 0; i < kValuesAtOnce; ++i) values[i] /= how.deviations[phase + i];
    }
    if ((phase += kValuesAtOnce) >= how.period) phase -= how.period;
  }
  return phase;
}

template <auto Narrow>
Byte* put_narrowed(const float* values, size_t count, Byte* to) {
  for (size_t i = 0; i < count; ++i)
    store(to + 2 * i, static_cast<std::uint16_t>(Narrow(values[i])));
  return to + 2 * count;
}

// Returns where the values end.
Byte* put(const float* values, size_t count, Float type, Byte* to) {
  if (type == Float::kFloat16) return put_narrowed<float16_of>(values, count, to);
  if (type == Float::kBfloat16) return put_narrowed<bfloat16_of>(values, count, to);
  std::memcpy(to, values, count * sizeof(float));
  return to + count * sizeof(float);
}

template <Pixel Kind>
void convert_pieces(const WindowRows& from, size_t count, const Conversion& how, size_t phase,
                    Byte* to) {
  const size_t input_size = how.from == Input::kUint8 ? 1 : how.from == Input::kUint16 ? 2 : 4;
  RowReader<Pixels, Kind> reader(from);
  Byte bytes[kPiece * sizeof(float)];
  float values[kPiece];
  for (size_t done = 0; done < count; done += kPiece) {
    const size_t wanted = std::min(kPiece, count - done);
    const size_t made = (wanted + kValuesAtOnce - 1) / kValuesAtOnce * kValuesAtOnce;
    for (size_t i = 0; i < made * input_size; i += sizeof(Pixels::Bytes)) {
      put_vector(bytes + i, reader.next());
    }
    widen(bytes, made, how, values);
    if (how.means) phase = normalise(values, made, how, phase);
    to = put(values, wanted, how.to, to);
  }
}

void convert_plainly(const WindowRows& from, size_t count, const Conversion& how, size_t phase,
                     Byte* to, bool) {
  (how.from != Input::kUint8 ? convert_pieces<Pixel::kWide>
   : from.added != 0         ? convert_pieces<Pixel::kSumOfBytes>
   : from.pixel == 1         ? convert_pieces<Pixel::kByte>
                             : convert_pieces<Pixel::kWide>)(from, count, how, phase, to);
}

}  // namespace

constinit const PixelKernels kPortablePixels{copy<Pixels>, convert_plainly};

}  // namespace fastframes
