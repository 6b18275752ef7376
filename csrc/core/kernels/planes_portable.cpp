// A group of eight residuals is one 64-bit word here.
#include "kernels/planes_scalar.hpp"

namespace fastframes {
namespace {

constexpr uint64_t kLowBits = 0x0101010101010101, kTopBits = 0x80 * kLowBits;

uint64_t add_bytes(uint64_t a, uint64_t b) {
  return ((a & ~kTopBits) + (b & ~kTopBits)) ^ ((a ^ b) & kTopBits);
}

// A group is spread over a word in three steps, which part its halves, quarters and eighths. Each
// mask has the lower of the two parts.
struct PackingSteps {
  uint64_t masks[3];
  uint64_t signs;  // the top bit of each residual
  size_t width;
};

constexpr auto kSteps = [] {
  struct {
    PackingSteps of[8];
  } table{};
  for (size_t code = 1; code < 8; ++code) {
    const size_t width = width_of(code);
    const auto low = [](size_t bits) { return (uint64_t{1} << bits) - 1; };
    table.of[code] = {{low(4 * width), low(2 * width) * 0x100000001, low(width) * 0x1000100010001},
                      kLowBits << (width - 1),
                      width};
  }
  return table;
}();

uint32_t code_of(uint64_t group) {
  uint64_t any =
      ((group & ~kTopBits) << 1) ^ ((group & kTopBits) >> 7) * 0xff;  // Small means few bits.
  for (int shift = 32; shift >= 8; shift /= 2) any |= any >> shift;
  const auto width = static_cast<uint32_t>(std::bit_width(any & 0xff));
  return width - (width == 8);
}

uint64_t find_codes(const Byte* residuals) {
  uint64_t codes = 0;
  for (size_t block = 0; block < 4; ++block, residuals += kBlockBytes) {
    for (size_t i = 0; i < 4; ++i) {
      const uint64_t code = code_of(load<uint64_t>(residuals + 8 * kGroupOrder[i]));
      codes |= code << (16 * block + 3 * i);
    }
  }
  return codes;
}

Byte* pack_block(size_t entry, const Byte* residuals, Byte* to) {
  for (size_t group = 0; group < 4; ++group) {
    const PackingSteps& steps = kSteps.of[entry >> 3 * group & 7];
    auto word = load<uint64_t>(residuals + 8 * kGroupOrder[group]);
    for (size_t step = 3; step-- != 0;) {
      const uint64_t mask = steps.masks[step];
      word = (word & mask) | (word >> (32 >> step) & mask) << (4 * steps.width >> step);
    }
    store(to, word);
    to += steps.width;
  }
  return to;
}

size_t cost(const Byte* a, const Byte* b) {
  Byte residuals[4 * kBlockBytes];
  for (size_t i = 0; i < sizeof residuals; ++i) residuals[i] = static_cast<Byte>(a[i] - b[i]);
  return blocks_cost(find_codes(residuals));
}

template <bool Add>
const Byte* unpack(const Byte* packed, size_t entries, bool, Byte* plane) {
  const Byte* from = packed + 2 * entries;
  for (size_t i = 0; i < entries; ++i, plane += kBlockBytes) {
    const size_t entry = load<std::uint16_t>(packed + 2 * i);
    plane += (entry >> 12) * kBlockBytes;
    for (size_t group = 0; group < 4; ++group) {
      const PackingSteps& steps = kSteps.of[entry >> 3 * group & 7];
      auto word = load<uint64_t>(from);
      for (size_t step = 0; step < 3; ++step) {
        const uint64_t mask = steps.masks[step];
        word = (word & mask) | (word >> (4 * steps.width >> step) & mask) << (32 >> step);
      }
      word |=
          (kTopBits - (word & steps.signs)) ^ kTopBits;  // Each sign bit fills the bits above it.
      Byte* to = plane + 8 * kGroupOrder[group];
      store(to, Add ? add_bytes(load<uint64_t>(to), word) : word);
      from += steps.width;
    }
  }
  return from;
}

void add_row(Byte* __restrict to, const Byte* __restrict from, size_t size) {
  for (size_t i = 0; i < size; ++i) to[i] += from[i];
}

void integrate(Byte* residuals, size_t size, size_t stride, Byte* plane, bool add) {
  Byte sum = 0;
  for (size_t i = 0; i < stride && i < size; ++i) residuals[i] = sum += residuals[i];
  for (size_t row = stride; row < size; row += stride) {
    add_row(residuals + row, residuals + row - stride, size - row < stride ? size - row : stride);
  }
  add ? add_row(plane, residuals, size) : copy_value(plane, residuals, size);
}

// The distance from a pixel to the next.
size_t pixel_step(const StripShape& shape) { return shape.channel_step == 1 ? shape.channels : 1; }

void separate(const Byte* frame, const Byte* previous, const StripShape& shape, Byte* planes) {
  switch (pixel_step(shape)) {
    case 1: return separate_from<1>(0, frame, previous, shape, planes);
    case 2: return separate_from<2>(0, frame, previous, shape, planes);
    case 3: return separate_from<3>(0, frame, previous, shape, planes);
    case 4: return separate_from<4>(0, frame, previous, shape, planes);
    default: return separate_from(0, frame, previous, shape, planes);
  }
}

void combine(const Byte* planes, const StripShape& shape, Byte* frame, bool) {
  switch (pixel_step(shape)) {
    case 2: return combine_from<2>(0, planes, shape, frame);
    case 3: return combine_from<3>(0, planes, shape, frame);
    case 4: return combine_from<4>(0, planes, shape, frame);
    default: return combine_from(0, planes, shape, frame);
  }
}

// In 16 bits and with no branch, so that compilers vectorise it.
void colour_row(const Byte* __restrict luma, const Byte* __restrict chroma, size_t half, Colours by,
                Byte* __restrict red, Byte* __restrict green, Byte* __restrict blue) {
  using Short = std::int16_t;
  const auto term = [](int value, Short factor) {
    return static_cast<Short>(static_cast<Short>(8 * value) * factor >> 16);
  };
  const auto byte_of = [](Short a, Short b) {
    const auto sum = static_cast<Short>(a + b);
    const Short positive = sum < 0 ? Short{0} : sum;
    return static_cast<Byte>(positive > 255 ? Short{255} : positive);
  };
  for (size_t i = 0; i < half; ++i) {
    const int u = chroma[i] - 128, v = chroma[half + i] - 128;
    const Short r = term(v, by.red_v), b = term(u, by.blue_u);
    const auto g = static_cast<Short>(term(u, by.green_u) + term(v, by.green_v));
    for (size_t side = 0; side < 2; ++side) {
      const size_t x = 2 * i + side;
      const Short y = term(luma[x] - by.black, by.luma);
      red[x] = byte_of(y, r), green[x] = byte_of(y, g), blue[x] = byte_of(y, b);
    }
  }
}

void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step) {
  const Byte* const both[] = {rows.upper, rows.lower};
  for (const Byte* luma : both) {
    colour_row(luma, rows.chroma, rows.width / 2, colours, red, red + step, red + 2 * step);
    red += rows.width;
  }
}

}  // namespace

constinit const PlaneKernels kPortablePlanes{pack_with<find_codes, pack_block>,
                                             cost,
                                             unpack<false>,
                                             unpack<true>,
                                             integrate,
                                             differentiate,
                                             separate,
                                             combine,
                                             narrow_plainly,
                                             colour,
                                             nullptr};

}  // namespace fastframes
