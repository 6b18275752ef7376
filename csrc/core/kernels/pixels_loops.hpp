// The loops of pixels.hpp, which the sets share. Each gives a class `Simd` with
//
//   Bytes                        a vector, with +
//   bytes(value)                 one that has a value all over
//   blend(a, b, mask)            `b` where the mask's bytes are 0xff, and `a` where they are 0
//   shuffled(low, order)         for each byte of `order`, that one of the first 16 of `low`
//   Floats                       a vector, with - and /
//   scaled(bytes, scale, to)     writes the floats of a vector of bytes to as many as they fill
//   of_words(bytes, to)          likewise, for uint16 values
//   of_halves(low, high)         if it is twice as wide as `Bytes`, the one that those make up
//   float16s(a, b)               two vectors of floats, rounded to one of 16-bit values
//   bfloat16s<MayBeNan>(a, b)    likewise
//   stream(to, vector)           a store around the cache, to an aligned address
#pragma once

#include "kernels/pixels.hpp"

namespace fastframes {
namespace {

constexpr size_t kLine = 64;

template <class Vector>
[[gnu::always_inline]] inline Vector vector_at(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
[[gnu::always_inline]] inline void put_vector(Byte* to, const Vector& vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// For a place from -kMargin to kMargin within a vector, which bytes lie from there on, and how a
// pixel of each size repeats from there. Both are read at `kMargin - place`.
struct Edges {
  static constexpr size_t kSize = 2 * WindowRows::kMargin + kLine;

  alignas(kLine) Byte masks[kSize];
  Byte orders[WindowRows::kLargestRepeated][kSize];
};

constexpr Edges kEdges = [] {
  Edges edges{};
  for (size_t i = WindowRows::kMargin; i < Edges::kSize; ++i) {
    edges.masks[i] = 0xff;
    for (size_t pixel = 1; pixel <= WindowRows::kLargestRepeated; ++pixel) {
      edges.orders[pixel - 1][i] = static_cast<Byte>((i - WindowRows::kMargin) % pixel);
    }
  }
  return edges;
}();

enum class Pixel { kByte, kSumOfBytes, kWide };

// Reads `WindowRows` a vector at a time. Rows start anywhere, and stores at any address are slow.
// So the vectors are those of the output, and one that holds the end of a row is blended from that
// row, the edge and the next row.
template <class Simd, Pixel Kind>
class RowReader {
 public:
  using Bytes = typename Simd::Bytes;

  explicit RowReader(const WindowRows& rows)
      : bytes_(rows.bytes),
        added_(rows.added),
        step_(rows.step),
        lowest_(rows.lowest),
        highest_(rows.highest),
        inside_(static_cast<std::ptrdiff_t>(rows.inside)),
        edge_(static_cast<std::ptrdiff_t>(rows.edge)),
        pixel_(Kind == Pixel::kWide && edge_ != 0 ? static_cast<std::ptrdiff_t>(rows.pixel) : 1),
        is_edge_first_(rows.is_edge_first),
        row_(rows.row),
        end_(next_row()),
        left_(is_edge_first_ ? 0 : -edge_) {
    skip(rows.start);
  }

  void skip(size_t size) {
    left_ -= static_cast<std::ptrdiff_t>(size);
    while (left_ + edge_ <= 0) enter(next_row());
  }

  [[gnu::always_inline]] Bytes next() {
    Bytes vector = at(end_ - left_);
    if (left_ < kVector) {
      const Byte* const row = next_row();
      const std::ptrdiff_t until = left_ + edge_;
      if (edge_ != 0) {
        vector = Simd::blend(vector, repeated(is_edge_first_ ? row : end_ - pixel_), mask(left_));
      }
      vector = Simd::blend(vector, at(row - until), mask(until));
      if (until <= kVector) enter(row);
    }
    left_ -= kVector;
    return vector;
  }

 private:
  static constexpr std::ptrdiff_t kVector = sizeof(Bytes), kMiddle = WindowRows::kMargin;

  static Bytes mask(std::ptrdiff_t from) { return vector_at<Bytes>(kEdges.masks + kMiddle - from); }

  const Byte* next_row() const {
    return bytes_ + (row_ < lowest_ ? lowest_ : row_ > highest_ ? highest_ : row_);
  }
  void enter(const Byte* row) {
    end_ = row + inside_;
    left_ += edge_ + inside_;
    row_ += step_;
  }
  Bytes at(const Byte* from) const {
    if constexpr (Kind != Pixel::kSumOfBytes) return vector_at<Bytes>(from);
    return vector_at<Bytes>(from) + vector_at<Bytes>(from + added_);
  }
  Bytes repeated(const Byte* pixel) const {
    if constexpr (Kind == Pixel::kByte) return Simd::bytes(*pixel);
    if constexpr (Kind == Pixel::kSumOfBytes)
      return Simd::bytes(*pixel) + Simd::bytes(pixel[added_]);
    return Simd::shuffled(pixel, vector_at<Bytes>(kEdges.orders[pixel_ - 1] + kMiddle - left_));
  }

  const Byte* bytes_;
  std::ptrdiff_t added_, step_, lowest_, highest_, inside_, edge_, pixel_;
  bool is_edge_first_;
  std::ptrdiff_t row_;   // the next one, unclamped
  const Byte* end_;      // of this row's inside
  std::ptrdiff_t left_;  // up to there. It is below zero within the edge.
};

template <class Maker>
[[gnu::always_inline]] inline void make_part(Maker maker, Byte* to) {
  maker.make([&](auto vector) { put_vector(to, vector), to += sizeof vector; });
}

// Writes `count` values. `maker.make(put)` hands the vectors of its next kValues to `put`, and
// `maker.skip(n)` passes over some.
//
// Only whole cache lines bypass the cache, since the memory would have to merge a part of one with
// the rest. The parts at both ends are written last, when their lines have been fetched.
template <class Simd, class Maker>
[[gnu::always_inline]] inline void put_lines(Maker maker, size_t count, Byte* to,
                                             bool bypass_cache) {
  constexpr size_t kSize = Maker::kSize, kValues = Maker::kValues;
  const size_t gap = -reinterpret_cast<std::uintptr_t>(to) % kLine;
  const size_t head = gap / kSize < count ? gap / kSize : count;
  const size_t tail = (count - head) % kValues;
  Byte *next = to + head * kSize, *const end = to + (count - tail) * kSize;
  bypass_cache &= gap % kSize == 0;
  if (head != 0) prefetch(to);
  if (tail * kSize % kLine != 0) prefetch(to + count * kSize - 1);

  const Maker first = maker;
  maker.skip(head);
  if (bypass_cache) {
    while (next != end)
      maker.make([&](auto vector) { Simd::stream(next, vector), next += sizeof vector; });
  } else {
    while (next != end)
      maker.make([&](auto vector) { put_vector(next, vector), next += sizeof vector; });
  }

  alignas(kLine) Byte part[kValues * kSize];
  if (tail != 0) {
    make_part(maker, part);
    const size_t streamed = bypass_cache ? tail * kSize / kLine * kLine : 0;
    for (size_t i = 0; i < streamed; i += sizeof(typename Simd::Bytes)) {
      Simd::stream(end + i, vector_at<typename Simd::Bytes>(part + i));
    }
    std::memcpy(end + streamed, part + streamed, tail * kSize - streamed);
  }
  if (head == 0) return;
  make_part(first, part);
  std::memcpy(to, part, head * kSize);
}

template <class Simd, Pixel Kind>
struct Copier {
  static constexpr size_t kSize = 1, kValues = kLine;

  void skip(size_t count) { reader.skip(count); }
  template <class Put>
  [[gnu::always_inline]] void make(Put put) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kLine; i += sizeof(typename Simd::Bytes)) put(reader.next());
  }

  RowReader<Simd, Kind> reader;
};

enum class Steps { kNone, kMean, kMeanAndDeviation };

template <class Simd, Pixel Kind, Input From, Float To, Steps Taken>
struct Converter {
  using Floats = typename Simd::Floats;
  static constexpr size_t kSize = To == Float::kFloat32 ? 4 : 2, kValues = kValuesAtOnce;
  static constexpr size_t kInputSize = From == Input::kUint8 ? 1 : From == Input::kUint16 ? 2 : 4;
  static constexpr size_t kLanes = sizeof(Floats) / sizeof(float);

  void skip(size_t count) {
    reader.skip(count * kInputSize);
    advance(count);
  }

  template <class Put>
  [[gnu::always_inline]] void make(Put put) {
    constexpr size_t kCount = kValues / kLanes, kBytes = sizeof(typename Simd::Bytes);
    Floats x[kCount];
    if constexpr (From == Input::kFloat32 && sizeof(Floats) == 2 * kBytes) {
#pragma GCC unroll 8
      for (Floats& each : x) {
        const auto low = reader.next();
        each = Simd::of_halves(low, reader.next());
      }
    } else if constexpr (From == Input::kFloat32) {
#pragma GCC unroll 8
      for (size_t i = 0; i < sizeof x; i += kBytes) {
        put_vector(reinterpret_cast<Byte*>(x) + i, reader.next());
      }
    } else {
#pragma GCC unroll 8
      for (size_t i = 0; i < kValues; i += kBytes / kInputSize) {
        if constexpr (From == Input::kUint8) Simd::scaled(reader.next(), how.scale, x + i / kLanes);
        if constexpr (From == Input::kUint16) Simd::of_words(reader.next(), x + i / kLanes);
      }
    }
    const auto value = [&](size_t i) {
      Floats result = x[i];
      if constexpr (Taken != Steps::kNone) {
        result = result - vector_at<Floats>(how.means + phase + i * kLanes);
      }
      if constexpr (Taken == Steps::kMeanAndDeviation) {
        result = result / vector_at<Floats>(how.deviations + phase + i * kLanes);
      }
      return result;
    };
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; i += 4 / kSize) {
      if constexpr (To == Float::kFloat32) {
        put(value(i));
      } else if constexpr (To == Float::kFloat16) {
        put(Simd::float16s(value(i), value(i + 1)));
      } else {
        put(Simd::template bfloat16s<From == Input::kFloat32>(value(i), value(i + 1)));
      }
    }
    if constexpr (Taken != Steps::kNone) advance(kValues);
  }

  void advance(size_t count) {
    phase += count;
    if (phase >= how.period) phase -= how.period;
  }

  RowReader<Simd, Kind> reader;
  Conversion how;
  size_t phase;
};

template <class Simd, Pixel Kind>
void copy_as(const WindowRows& from, size_t size, Byte* to, bool bypass_cache) {
  put_lines<Simd>(Copier<Simd, Kind>{RowReader<Simd, Kind>(from)}, size, to, bypass_cache);
}

template <class Simd>
void copy(const WindowRows& from, size_t size, Byte* to, bool bypass_cache) {
  (from.added != 0   ? copy_as<Simd, Pixel::kSumOfBytes>
   : from.pixel == 1 ? copy_as<Simd, Pixel::kByte>
                     : copy_as<Simd, Pixel::kWide>)(from, size, to, bypass_cache);
}

template <class Simd, Pixel Kind, Input From, Float To, Steps Taken>
void convert_as(const WindowRows& from, size_t count, const Conversion& how, size_t phase, Byte* to,
                bool bypass_cache) {
  const Converter<Simd, Kind, From, To, Taken> converter{RowReader<Simd, Kind>(from), how, phase};
  put_lines<Simd>(converter, count, to, bypass_cache);
}

template <class Simd, Pixel Kind, Input From>
auto converter_for(const Conversion& how) {
  const auto of_type = [&]<Float To>() {
    return how.deviations ? convert_as<Simd, Kind, From, To, Steps::kMeanAndDeviation>
           : how.means    ? convert_as<Simd, Kind, From, To, Steps::kMean>
                          : convert_as<Simd, Kind, From, To, Steps::kNone>;
  };
  return how.to == Float::kFloat32   ? of_type.template operator()<Float::kFloat32>()
         : how.to == Float::kFloat16 ? of_type.template operator()<Float::kFloat16>()
                                     : of_type.template operator()<Float::kBfloat16>();
}

template <class Simd>
void convert(const WindowRows& from, size_t count, const Conversion& how, size_t phase, Byte* to,
             bool bypass_cache) {
  const auto find = how.from == Input::kFloat32 ? converter_for<Simd, Pixel::kWide, Input::kFloat32>
                    : how.from == Input::kUint16 ? converter_for<Simd, Pixel::kWide, Input::kUint16>
                    : from.added != 0 ? converter_for<Simd, Pixel::kSumOfBytes, Input::kUint8>
                    : from.pixel == 1 ? converter_for<Simd, Pixel::kByte, Input::kUint8>
                                      : converter_for<Simd, Pixel::kWide, Input::kUint8>;
  find(how)(from, count, how, phase, to, bypass_cache);
}

// The top 16 bits of each result are the nearest bfloat16, with ties to even. `Words` is a vector
// of uint32 in the manner of GCC and Clang.
template <bool MayBeNan, class Words, class Floats>
[[gnu::always_inline]] inline Words rounded_to_bfloat16(Floats value) {
  const auto bits = vector_at<Words>(&value);
  const Words rounded = bits + 0x7fff + (bits >> 16 & 1);
  if constexpr (!MayBeNan) return rounded;
  const auto is_nan = Words(value != value);
  return (rounded & ~is_nan) | (is_nan & 0x7fc00000);
}

}  // namespace
}  // namespace fastframes
