// The loops of pixels.hpp, which all sets share. Each gives a class `Simd` with
//
//   Bytes, Floats                vectors of one size, with + on bytes and + - * / on floats
//   bytes(value), floats(value)  a vector that has one value all over
//   from_bytes(p), from_words(p) the floats of as many uint8 or uint16 values
//   float16s(a, b)               two vectors of floats, rounded to one of 16-bit values
//   bfloat16s<MayBeNan>(a, b)    likewise
//   stream(to, bytes)            a store around the cache, to an aligned address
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

// It reads nothing outside the run, so its last vector overlaps the one before.
template <class Bytes, bool Add>
[[gnu::always_inline]] inline void copy_run(const Byte* from, const Byte* added, size_t size,
                                            Byte* to) {
  const auto copy = [=](size_t at) {
    if constexpr (Add) {
      put_vector<Bytes>(to + at, vector_at<Bytes>(from + at) + vector_at<Bytes>(added + at));
    } else {
      put_vector(to + at, vector_at<Bytes>(from + at));
    }
  };
  for (size_t at = 0; at + sizeof(Bytes) < size; at += sizeof(Bytes)) copy(at);
  copy(size - sizeof(Bytes));
}

// The usual case: planes of bytes, with rows of a vector or more and an edge of a vector or less.
// Each store may run on, into what the next one writes.
template <class Simd, bool Add>
void cut_bytes(const Byte* from, const Byte* added, size_t step, size_t rows, const RowCut cut,
               Byte* to) {
  const auto edge = [&](size_t at) {
    return Simd::bytes(static_cast<Byte>(from[at] + (Add ? added[at] : 0)));
  };
  for (; rows != 0; --rows, from += step, added += Add ? step : 0) {
    if (cut.before != 0) put_vector(to, edge(0));
    copy_run<typename Simd::Bytes, Add>(from, added, cut.inside, to + cut.before);
    to += cut.before + cut.inside;
    if (cut.after != 0) put_vector(to, edge(cut.inside - 1));
    to += cut.after;
  }
}

// A `Pixel` that is not 0 is the size of one, which spares each of its copies a call.
template <class Simd, size_t Pixel>
void cut_pixels(const Byte* from, const Byte* added, size_t step, size_t rows, const RowCut cut,
                Byte* to) {
  using Bytes = typename Simd::Bytes;
  const size_t pixel = Pixel ? Pixel : cut.pixel, size = cut.inside * pixel;
  for (; rows != 0; --rows, from += step, added += added ? step : 0) {
    Byte* const inside = to + cut.before * pixel;
    if (size < sizeof(Bytes)) {
      for (size_t i = 0; i < size; ++i) {
        inside[i] = static_cast<Byte>(from[i] + (added ? added[i] : 0));
      }
    } else if (added) {
      copy_run<Bytes, true>(from, added, size, inside);
    } else {
      copy_run<Bytes, false>(from, added, size, inside);
    }
    const Byte* const first = added ? inside : from;
    for (; to != inside; to += pixel) std::memcpy(to, first, pixel);
    to += size;
    for (size_t i = 0; i < cut.after; ++i, to += pixel) {
      std::memcpy(to, first + size - pixel, pixel);
    }
  }
}

template <class Simd>
void cut(const Byte* from, const Byte* added, size_t step, size_t rows, const RowCut& row,
         Byte* to) {
  constexpr size_t kVector = sizeof(typename Simd::Bytes);
  const auto run = [&](auto loop) { loop(from, added, step, rows, row, to); };
  if (row.pixel == 1 && row.inside >= kVector && row.before <= kVector && row.after <= kVector) {
    return added ? run(cut_bytes<Simd, true>) : run(cut_bytes<Simd, false>);
  }
  switch (row.pixel) {
    case 1: return run(cut_pixels<Simd, 1>);
    case 2: return run(cut_pixels<Simd, 2>);
    case 3: return run(cut_pixels<Simd, 3>);
    case 4: return run(cut_pixels<Simd, 4>);
    default: return run(cut_pixels<Simd, 0>);
  }
}

// Writes `count` values of `Size` bytes, a cache line at a time. `make(i)` gives the vector that
// starts with value i of those to come, and `pass(n)` moves on by n. Only whole lines bypass the
// cache, since the memory would have to merge a part of one with the rest.
template <class Simd, size_t Size, class Make, class Pass>
[[gnu::always_inline]] inline void put_lines(size_t count, Byte* to, bool bypass_cache, Make make,
                                             Pass pass) {
  constexpr size_t kVector = sizeof(typename Simd::Bytes), kValues = kLine / Size;
  const auto put_line = [&](Byte* line, bool streams) {
#pragma GCC unroll 4
    for (size_t at = 0; at < kLine; at += kVector) {
      const typename Simd::Bytes vector = make(at / Size);
      streams ? Simd::stream(line + at, vector) : put_vector(line + at, vector);
    }
  };
  const auto put_part = [&](size_t values) {
    if (values == 0) return;
    alignas(kLine) Byte line[kLine];
    put_line(line, false);
    std::memcpy(to, line, values * Size);
    pass(values);
    to += values * Size;
    count -= values;
  };
  const size_t head = -reinterpret_cast<std::uintptr_t>(to) % kLine;
  put_part(head / Size < count ? head / Size : count);
  if (bypass_cache && head % Size == 0) {
    for (; count >= kValues; count -= kValues, to += kLine, pass(kValues)) put_line(to, true);
  } else {
    for (; count >= kValues; count -= kValues, to += kLine, pass(kValues)) put_line(to, false);
  }
  put_part(count);
}

template <class Simd>
[[gnu::flatten]] void copy_out(const Byte* from, size_t size, Byte* to, bool bypass_cache) {
  put_lines<Simd, 1>(
      size, to, bypass_cache, [&](size_t i) { return vector_at<typename Simd::Bytes>(from + i); },
      [&](size_t count) { from += count; });
}

template <class Simd, Input From, Float To, bool Divides>
[[gnu::flatten]] void convert_as(const Byte* from, size_t count, const Conversion how, size_t phase,
                                 Byte* to, bool bypass_cache) {
  using Floats = typename Simd::Floats;
  constexpr size_t kSize = From == Input::kUint8 ? 1 : From == Input::kUint16 ? 2 : 4;
  constexpr size_t kLanes = sizeof(Floats) / sizeof(float);
  const Floats high = Simd::floats(how.scale.high), low = Simd::floats(how.scale.low);
  const auto value = [&](size_t i) {
    Floats x;
    if constexpr (From == Input::kUint8) {
      x = Simd::from_bytes(from + i);
      x = x * high + x * low;
    } else if constexpr (From == Input::kUint16) {
      x = Simd::from_words(from + 2 * i);
    } else {
      x = vector_at<Floats>(from + 4 * i);
    }
    x = x - vector_at<Floats>(how.means + phase + i);
    if constexpr (Divides) x = x / vector_at<Floats>(how.deviations + phase + i);
    return x;
  };
  const auto make = [&](size_t i) {
    if constexpr (To == Float::kFloat32) {
      const Floats x = value(i);
      return vector_at<typename Simd::Bytes>(&x);
    } else if constexpr (To == Float::kFloat16) {
      return Simd::float16s(value(i), value(i + kLanes));
    } else {
      return Simd::template bfloat16s<From == Input::kFloat32>(value(i), value(i + kLanes));
    }
  };
  put_lines<Simd, To == Float::kFloat32 ? 4 : 2>(count, to, bypass_cache, make, [&](size_t n) {
    from += n * kSize;
    phase += n;
    if (phase >= how.period) phase -= how.period;
  });
}

template <class Simd, Input From, Float To>
constexpr auto kConverters = [](bool divides) {
  return divides ? convert_as<Simd, From, To, true> : convert_as<Simd, From, To, false>;
};

template <class Simd, Input From>
auto converter_to(Float to, bool divides) {
  return to == Float::kFloat32   ? kConverters<Simd, From, Float::kFloat32>(divides)
         : to == Float::kFloat16 ? kConverters<Simd, From, Float::kFloat16>(divides)
                                 : kConverters<Simd, From, Float::kBfloat16>(divides);
}

template <class Simd>
void convert(const Byte* from, size_t count, const Conversion& how, size_t phase, Byte* to,
             bool bypass_cache) {
  const auto find = how.from == Input::kUint8    ? converter_to<Simd, Input::kUint8>
                    : how.from == Input::kUint16 ? converter_to<Simd, Input::kUint16>
                                                 : converter_to<Simd, Input::kFloat32>;
  find(how.to, how.deviations != nullptr)(from, count, how, phase, to, bypass_cache);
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
