// The loops of predicted records, one set per instruction set. All sets give the same bytes.
//
// A *plane* is one channel of a strip of pixels. Its residuals are signed bytes. They are packed in
// *blocks* of 32, and a block is four *groups* of eight, each at a bit width of its own.
#pragma once

#include "support/bytes.hpp"

namespace fastframes {

constexpr size_t kBlockBytes = 32;
constexpr size_t kMaxChannels = 16;
constexpr size_t kMaxStripPixels = 16384;
constexpr size_t kMinStride = 32;

// The room that a plane of `pixels` needs. Kernels may read and write all of it.
static constexpr size_t plane_room(size_t pixels) { return (pixels + 127) / 128 * 128 + kPadding; }

// A packed plane is a list of 16-bit entries, and then the groups of each entry's block. An entry
// has four 3-bit width codes, lowest first, and in its top four bits how many blocks of zeros come
// before its own. A group of width w takes w bytes: the low w bits of each residual, lowest first.
// Codes and groups come in the order 0, 2, 1, 3, which saves AVX2 a shuffle across its lanes.
constexpr size_t kGroupOrder[] = {0, 2, 1, 3};
constexpr size_t kMaxSkipped = 15;
static constexpr size_t width_of(size_t code) { return code + (code == 7); }

struct PackedSize {
  size_t entries;
  size_t bytes;  // of the entries and the groups together
};

// How one strip's pixels lie in a frame, and its planes in working memory.
struct StripShape {
  size_t pixels;
  size_t channels;
  size_t channel_step;  // in the frame: 1 if each pixel's channels are side by side
  size_t plane_step;    // in working memory
  bool colour;          // whether the planes of red and blue have green taken from them
};

// The channel that the colour transform takes from `channel`, or `channel` itself for none.
// Channels come in threes, or else in fours, of which the second is green.
static constexpr size_t green_of(size_t channel, size_t channels) {
  const size_t period = channels % 3 == 0 ? 3 : 4;
  const size_t place = channel % period;
  return channels % period == 0 && place % 2 == 0 ? channel - place + 1 : channel;
}

// The float32 that stands for the byte k is `k * times * factor`, rounded once.
struct Scale {
  Byte times;
  float factor;
};

// How FFmpeg makes RGB on x86. A *term* is `8 * value * factor >> 16`, where the value is
// `Y - black`, `U - 128` or `V - 128`. A channel is the sum of Y's term and its own, cut to a byte.
struct Colours {
  std::int16_t black, luma, red_v, green_u, green_v, blue_u;
};

static constexpr int term_of(int value, int factor) { return 8 * value * factor >> 16; }

// Two rows of a video, which share a row of U and one of V. The width is even, and 32 or more.
struct VideoRows {
  const Byte *upper, *lower, *chroma;  // which is `width / 2` of U, and then as many of V
  size_t width;
};

struct PlaneKernels {
  // The residuals must be zero from `size` to the end of their room. `packed` is padded, and has
  // room for 34 bytes a block.
  PackedSize (*pack)(const Byte* residuals, size_t size, Byte* packed);
  // What `pack` would give for `a - b`, in bytes. It reads 128 bytes of each.
  size_t (*cost)(const Byte* a, const Byte* b);
  // Both return the end of the packed plane, which is padded. `unpack` leaves blocks of zeros
  // unwritten, and `unpack_onto` adds to what is there. `is_full` promises that none is skipped.
  const Byte* (*unpack)(const Byte* packed, size_t entries, bool is_full, Byte* plane);
  const Byte* (*unpack_onto)(const Byte* packed, size_t entries, bool is_full, Byte* plane);
  // Running sums: along the first `stride` bytes, and then down the rows of that length. They go
  // into the plane, or with `add` onto it. The residuals are used up.
  void (*integrate)(Byte* residuals, size_t size, size_t stride, Byte* plane, bool add);
  // The inverse: each byte less the one above it, or in the first row less the one before it.
  void (*differentiate)(const Byte* plane, size_t size, size_t stride, Byte* residuals);
  // From a strip of `frame - previous` to its planes. `previous` may be null, for zeros.
  void (*separate)(const Byte* frame, const Byte* previous, const StripShape& shape, Byte* planes);
  // From planes to a strip of a frame. After bypassing the cache, call Kernels::fence.
  void (*combine)(const Byte* planes, const StripShape& shape, Byte* frame, bool bypass_cache);
  // From floats to the bytes that they stand for. Returns false if any one stands for none.
  bool (*narrow)(const Byte* floats, size_t count, Scale scale, Byte* bytes);
  // Writes both rows into the plane of red, and into those of green and blue, each `step` on.
  void (*colour)(const VideoRows& rows, const Colours& colours, Byte* red, size_t step);
  // The same and `combine` in one pass. A set may leave it null.
  void (*emit_colour)(const VideoRows& rows, const Colours& colours, Byte* to, bool bypass_cache);
};

extern const PlaneKernels kPortablePlanes, kAvx2Planes, kAvx512Planes, kNeonPlanes;

}  // namespace fastframes
