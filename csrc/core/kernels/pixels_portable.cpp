// Small arrays stand for vectors here. Compilers turn the loops over them into what the CPU has.
#include "kernels/pixels_loops.hpp"

namespace fastframes {
namespace {

template <class T>
struct Array {
  static constexpr size_t kCount = 16 / sizeof(T);

  template <class Value>
  static Array of(Value value) {
    Array array;
    for (size_t i = 0; i < kCount; ++i) array.values[i] = static_cast<T>(value(i));
    return array;
  }
  Array operator+(const Array& other) const {
    return of([&](size_t i) { return values[i] + other.values[i]; });
  }
  Array operator-(const Array& other) const {
    return of([&](size_t i) { return values[i] - other.values[i]; });
  }
  Array operator/(const Array& other) const {
    return of([&](size_t i) { return values[i] / other.values[i]; });
  }

  T values[kCount];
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

struct Pixels {
  using Bytes = Array<Byte>;
  using Floats = Array<float>;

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
  static void scaled(const Bytes& bytes, Scale scale, Floats* to) {
    float all[Bytes::kCount];
    for (size_t i = 0; i < Bytes::kCount; ++i) {
      const auto product = static_cast<std::uint16_t>(bytes.values[i] * scale.times);
      all[i] = static_cast<float>(product) * scale.factor;
    }
    std::memcpy(to, all, sizeof all);
  }
  static void of_words(const Bytes& words, Floats* to) {
    float all[Bytes::kCount / 2];
    for (size_t i = 0; i < Bytes::kCount / 2; ++i)
      all[i] = load<std::uint16_t>(words.values + 2 * i);
    std::memcpy(to, all, sizeof all);
  }
  static Bytes float16s(const Floats& a, const Floats& b) { return narrowed<float16_of>(a, b); }
  template <bool>
  static Bytes bfloat16s(const Floats& a, const Floats& b) {
    return narrowed<bfloat16_of>(a, b);
  }
  template <class Vector>
  static void stream(Byte* to, const Vector& vector) {
    put_vector(to, vector);
  }

 private:
  template <auto Narrow>
  static Bytes narrowed(const Floats& a, const Floats& b) {
    const Floats both[] = {a, b};
    const auto* floats = reinterpret_cast<const Byte*>(both);
    return std::bit_cast<Bytes>(
        Array<std::uint16_t>::of([&](size_t i) { return Narrow(load<float>(floats + 4 * i)); }));
  }
};

}  // namespace

constinit const PixelKernels kPortablePixels{copy<Pixels>, convert<Pixels>};

}  // namespace fastframes
