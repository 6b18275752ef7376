// Byte shuffles between separate arrays and one in which they take turns: planes and pixels, or
// frames and a channel-last stack. AVX2 and NEON share these loops. Each gives a class `Simd` with
//
//   Vector                 one or two lanes of 16 bytes, with the operators + - & |
//   load(from), store(to, vector)
//   gather(from, step)     a vector whose lanes lie `step` bytes apart
//   shuffle(vector, order) within each lane; an index of 0x80 gives zero
//   scatter<Bypass>(to, vectors)   the first lanes of all vectors in a row, then the second
//
// A lane serves 16 pixels, so no shuffle crosses lanes.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/planes_scalar.hpp"

namespace fastframes {
namespace {

// For 16 pixels of `Count` arrays with `Inner` bytes a pixel. A piece is 16 bytes.
template <size_t Count, size_t Inner>
struct Weave {
  static constexpr size_t kPieces = Count * Inner;

  // A woven piece takes from each array 16 bytes at `starts`, in the order `joins`.
  Byte starts[kPieces][Count];
  Byte joins[kPieces][Count][16];
  // A piece of the arrays, one after the other, takes from the woven pieces that it `needs`.
  bool needs[kPieces][kPieces];
  Byte splits[kPieces][kPieces][16];
};

template <size_t Count, size_t Inner>
constexpr Weave<Count, Inner> kWeave = [] {
  constexpr size_t kPieces = Count * Inner;
  Weave<Count, Inner> weave{};
  for (size_t piece = 0; piece < kPieces; ++piece) {
    for (size_t array = 0; array < Count; ++array) {
      weave.starts[piece][array] = 16 * (Inner - 1);
      for (Byte& index : weave.joins[piece][array]) index = 0x80;
    }
    for (auto& order : weave.splits[piece]) {
      for (Byte& index : order) index = 0x80;
    }
  }
  for (size_t woven = 0; woven < 16 * kPieces; ++woven) {
    const size_t array = woven / Inner % Count, place = woven / kPieces * Inner + woven % Inner;
    Byte& start = weave.starts[woven / 16][array];
    if (place < start) start = static_cast<Byte>(place);
    weave.joins[woven / 16][array][woven % 16] = static_cast<Byte>(place - start);
    weave.needs[array * Inner + place / 16][woven / 16] = true;
    weave.splits[array * Inner + place / 16][woven / 16][place % 16] = woven % 16;
  }
  return weave;
}();

// `source(array, start)` gives the vector of an array from byte `start` of each lane's pixels.
template <class Simd, size_t Count, size_t Inner, class Source>
[[gnu::always_inline]] inline void weave(Source source,
                                         typename Simd::Vector (&woven)[Count * Inner]) {
  constexpr auto& kTable = kWeave<Count, Inner>;
#pragma GCC unroll 16
  for (size_t piece = 0; piece < Count * Inner; ++piece) {
    woven[piece] = typename Simd::Vector{};
#pragma GCC unroll 16
    for (size_t i = 0; i < Count; ++i) {
      woven[piece] |= Simd::shuffle(source(i, kTable.starts[piece][i]), kTable.joins[piece][i]);
    }
  }
}

template <class Simd, size_t Count, size_t Inner>
[[gnu::always_inline]] inline auto unweave(const typename Simd::Vector (&woven)[Count * Inner],
                                           size_t piece) {
  constexpr auto& kTable = kWeave<Count, Inner>;
  typename Simd::Vector result{};
#pragma GCC unroll 16
  for (size_t i = 0; i < Count * Inner; ++i) {
    if (kTable.needs[piece][i]) result |= Simd::shuffle(woven[i], kTable.splits[piece][i]);
  }
  return result;
}

// All of these return the number of pixels done, and leave the rest to a plain loop.

template <class Simd, size_t Count, size_t Inner, bool Bypass>
size_t join_lanes(const Byte* const* frames, size_t pixels, Byte* stack) {
  using Vector = typename Simd::Vector;
  const Byte* from[Count];
  for (size_t i = 0; i < Count; ++i) from[i] = frames[i];
  size_t done = 0;
  for (; done + sizeof(Vector) <= pixels; done += sizeof(Vector)) {
    Vector woven[Count * Inner];
    weave<Simd, Count, Inner>(
        [&](size_t i, size_t start) {
          return Simd::gather(from[i] + done * Inner + start, 16 * Inner);
        },
        woven);
    Simd::template scatter<Bypass>(stack + done * Count * Inner, woven);
  }
  return done;
}

template <class Simd, size_t Count, size_t Inner>
size_t split_lanes(const Byte* stack, size_t pixels, Byte* frames) {
  using Vector = typename Simd::Vector;
  constexpr size_t kPieces = Count * Inner;
  size_t done = 0;
  for (; done + sizeof(Vector) <= pixels; done += sizeof(Vector)) {
    Vector woven[kPieces];
#pragma GCC unroll 16
    for (size_t i = 0; i < kPieces; ++i) {
      woven[i] = Simd::gather(stack + done * kPieces + 16 * i, 16 * kPieces);
    }
#pragma GCC unroll 16
    for (size_t frame = 0; frame < Count; ++frame) {
      Vector pieces[Inner];
#pragma GCC unroll 16
      for (size_t i = 0; i < Inner; ++i) {
        pieces[i] = unweave<Simd, Count, Inner>(woven, frame * Inner + i);
      }
      Simd::template scatter<false>(frames + (frame * pixels + done) * Inner, pieces);
    }
  }
  return done;
}

template <size_t Count, size_t Inner>
struct Woven {
  static constexpr size_t kCount = Count, kInner = Inner;
};

// Calls `run(Woven<count, inner>)` for the usual stacks: of RGB, of 16-bit depth, and of bytes.
template <class Run>
size_t with_stack_shape(StackShape shape, Run run) {
  if (shape.count == 3 && shape.inner == 1) return run(Woven<3, 1>{});
  if (shape.count == 2 && shape.inner == 3) return run(Woven<2, 3>{});
  if (shape.count == 3 && shape.inner == 3) return run(Woven<3, 3>{});
  if (shape.count == 2 && shape.inner == 2) return run(Woven<2, 2>{});
  if (shape.count == 3 && shape.inner == 2) return run(Woven<3, 2>{});
  if (shape.count == 4 && shape.inner == 2) return run(Woven<4, 2>{});
  return 0;
}

template <class Simd, bool Bypass>
size_t join_woven(const Byte* const* frames, StackShape shape, Byte* stack) {
  return with_stack_shape(shape, [&]<class Shape>(Shape) {
    return join_lanes<Simd, Shape::kCount, Shape::kInner, Bypass>(frames, shape.outer, stack);
  });
}

template <class Simd>
size_t split_woven(const Byte* stack, StackShape shape, Byte* frames) {
  return with_stack_shape(shape, [&]<class Shape>(Shape) {
    return split_lanes<Simd, Shape::kCount, Shape::kInner>(stack, shape.outer, frames);
  });
}

// Calls `run(Woven<channels, 1>)` for the usual pixels: of one to four cameras, and of depth.
template <class Run>
size_t with_channels(size_t channels, Run run) {
  switch (channels) {
    case 2: return run(Woven<2, 1>{});
    case 3: return run(Woven<3, 1>{});
    case 4: return run(Woven<4, 1>{});
    case 6: return run(Woven<6, 1>{});
    case 8: return run(Woven<8, 1>{});
    case 9: return run(Woven<9, 1>{});
    case 12: return run(Woven<12, 1>{});
    default: return 0;
  }
}

template <class Simd, size_t Channels>
size_t separate_lanes(const Byte* frame, const Byte* previous, const StripShape shape,
                      Byte* planes) {
  using Vector = typename Simd::Vector;
  const Vector colour = Vector{} - static_cast<Byte>(shape.colour);
  size_t done = 0;
  for (; done + sizeof(Vector) <= shape.pixels; done += sizeof(Vector)) {
    Vector woven[Channels], apart[Channels];
#pragma GCC unroll 16
    for (size_t i = 0; i < Channels; ++i) {
      const size_t at = done * Channels + 16 * i;
      woven[i] = Simd::gather(frame + at, 16 * Channels);
      if (previous) woven[i] -= Simd::gather(previous + at, 16 * Channels);
    }
    Simd::deal(woven, apart);
#pragma GCC unroll 16
    for (size_t c = 0; c < Channels; ++c) {
      const size_t green = green_of(c, Channels);
      Simd::store(planes + c * shape.plane_step + done,
                  green == c ? apart[c] : apart[c] - (apart[green] & colour));
    }
  }
  return done;
}

template <class Simd, size_t Channels, bool Bypass>
size_t combine_lanes(const Byte* planes, const StripShape shape, Byte* frame) {
  using Vector = typename Simd::Vector;
  const Vector colour = Vector{} - static_cast<Byte>(shape.colour);
  size_t done = 0;
  for (; done + sizeof(Vector) <= shape.pixels; done += sizeof(Vector)) {
    Vector apart[Channels], woven[Channels];
#pragma GCC unroll 16
    for (size_t c = 0; c < Channels; ++c)
      apart[c] = Simd::load(planes + c * shape.plane_step + done);
#pragma GCC unroll 16
    for (size_t c = 0; c < Channels; ++c) {
      if (green_of(c, Channels) != c) apart[c] += apart[green_of(c, Channels)] & colour;
    }
    Simd::collect(apart, woven);
    Simd::template scatter<Bypass>(frame + done * Channels, woven);
  }
  return done;
}

// What `Simd::deal` and `Simd::collect` do where the instruction set has nothing better.
template <class Simd, size_t Channels>
[[gnu::always_inline]] inline void deal_by_table(const typename Simd::Vector (&woven)[Channels],
                                                 typename Simd::Vector (&apart)[Channels]) {
#pragma GCC unroll 16
  for (size_t c = 0; c < Channels; ++c) apart[c] = unweave<Simd, Channels, 1>(woven, c);
}

template <class Simd, size_t Channels>
[[gnu::always_inline]] inline void collect_by_table(const typename Simd::Vector (&apart)[Channels],
                                                    typename Simd::Vector (&woven)[Channels]) {
  weave<Simd, Channels, 1>([&](size_t c, size_t) { return apart[c]; }, woven);
}

template <class Simd>
void separate_woven(const Byte* frame, const Byte* previous, const StripShape& shape,
                    Byte* planes) {
  if (shape.channel_step != 1 || shape.channels == 1) {
    return separate_from<1>(0, frame, previous, shape, planes);
  }
  const size_t done = with_channels(shape.channels, [&]<class Shape>(Shape) {
    return separate_lanes<Simd, Shape::kCount>(frame, previous, shape, planes);
  });
  if (done != shape.pixels) separate_from(done, frame, previous, shape, planes);
}

// For pixels whose channels are side by side.
template <class Simd, bool Bypass>
void combine_woven(const Byte* planes, const StripShape& shape, Byte* frame) {
  const size_t done = with_channels(shape.channels, [&]<class Shape>(Shape) {
    return combine_lanes<Simd, Shape::kCount, Bypass>(planes, shape, frame);
  });
  if (done != shape.pixels) combine_from(done, planes, shape, frame);
}

}  // namespace
}  // namespace fastframes
