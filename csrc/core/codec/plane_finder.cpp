// A *block* is the two by two pixels that share a U and a V. Undoing the matrix finds nearly all
// blocks' planes. Those that then give other bytes are searched for one by one.
#include "codec/plane_finder.hpp"

#include <array>

namespace fastframes {
namespace {

using Short = std::int16_t;

// A function of a byte that never falls, and its inverse.
class Rising {
 public:
  template <class Function>
  explicit Rising(Function function) {
    for (size_t i = 0; i < 256; ++i) values_[i] = static_cast<Short>(function(static_cast<int>(i)));
    size_t byte = 0;
    for (size_t i = 0; i < firsts_.size(); ++i) {
      while (byte < 256 && values_[byte] < static_cast<int>(i) - kReach) ++byte;
      firsts_[i] = static_cast<Short>(byte);
    }
  }

  int operator()(int byte) const { return values_[static_cast<size_t>(byte)]; }
  // The first byte at which it has reached `value`, or 256.
  int first(int value) const {
    return firsts_[static_cast<size_t>(std::clamp(value, -kReach, kReach) + kReach)];
  }
  // The last at which it has not passed it, or -1.
  int last(int value) const { return first(value + 1) - 1; }

 private:
  static constexpr int kReach = 320;

  std::array<Short, 256> values_;
  std::array<Short, 2 * kReach + 1> firsts_;
};

struct Range {
  static constexpr int kFar = 4000;
  int low = -kFar, high = kFar;

  // What a channel may have been before it was cut to this byte.
  static Range before(int byte) { return {byte == 0 ? -kFar : byte, byte == 255 ? kFar : byte}; }
  Range operator-(Range other) const { return {low - other.high, high - other.low}; }
  Range operator-(int value) const { return {low - value, high - value}; }
  Range operator&(Range other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  bool is_empty() const { return low > high; }
};

// Calls `attempt` with the values of a range, the nearest to `start` first, until that succeeds.
template <class Attempt>
bool search(Range range, int start, Attempt attempt) {
  if (range.is_empty()) return false;
  start = std::clamp(start, range.low, range.high);
  for (int up = start, down = start - 1; up <= range.high || down >= range.low; ++up, --down) {
    if ((up <= range.high && attempt(up)) || (down >= range.low && attempt(down))) return true;
  }
  return false;
}

struct Block {
  Byte luma[4], u, v;
};

class Inverse {
 public:
  explicit Inverse(Colours by)
      : by_(by),
        luma_([&](int y) { return term_of(y - by.black, by.luma); }),
        blue_([&](int u) { return term_of(u - 128, by.blue_u); }),
        less_green_([&](int u) { return -term_of(u - 128, by.green_u); }),
        blue_less_green_([&](int u) { return blue_(u) + less_green_(u); }) {
    // Red less green is `a * u + b * v`, and blue less green `c * u + d * v`, in 8192ths.
    const int64_t a = -by.green_u, b = by.red_v - by.green_v;
    const int64_t c = by.blue_u - by.green_u, d = -by.green_v;
    const auto share = [&](int64_t part) {
      return static_cast<Short>((part << 28) / (b * c - a * d));
    };
    to_u_ = {share(-d), share(b)}, to_v_ = {share(c), share(-a)};
    to_luma_ = static_cast<Short>(32767 * 8192 / by.luma);
  }

  // From planes of red, green and blue that are `step` apart. It is in 16 bits and has no branch,
  // so that compilers vectorise it.
  void estimate(const Byte* __restrict red, size_t step, size_t width, Byte* __restrict upper,
                Byte* __restrict lower, Byte* __restrict us, Byte* __restrict vs) const {
    const auto high = [](int value, Short factor) {
      return static_cast<Short>(static_cast<Short>(value) * factor >> 16);
    };
    const auto byte_of = [](int value) {
      return static_cast<Byte>(std::min<Short>(std::max<Short>(static_cast<Short>(value), 0), 255));
    };
    const Byte* __restrict green = red + step, * __restrict blue = green + step;
    const Colours by = by_;
    const Factors to_u = to_u_, to_v = to_v_;
    const Short to_luma = to_luma_;
    for (size_t i = 0; i < width / 2; ++i) {
      // Terms are rounded down, which adds a half to both differences on the mean.
      const int redder = 128 * (red[2 * i] - green[2 * i]) - 64,
                bluer = 128 * (blue[2 * i] - green[2 * i]) - 64;
      const auto chroma = [&](Factors to) {
        return byte_of(
            (static_cast<Short>(high(redder, to.redder) + high(bluer, to.bluer) + 33) >> 6) + 128);
      };
      const Byte u = us[i] = chroma(to_u), v = vs[i] = chroma(to_v);
      const auto own =
          static_cast<Short>(high(8 * (u - 128), by.green_u) + high(8 * (v - 128), by.green_v));
      const auto luma = [&](Byte value) {
        return byte_of((static_cast<Short>(high(64 * (value - own), to_luma) + 30) >> 5) +
                       by.black);
      };
      upper[2 * i] = luma(green[2 * i]), upper[2 * i + 1] = luma(green[2 * i + 1]);
      lower[2 * i] = luma(green[width + 2 * i]), lower[2 * i + 1] = luma(green[width + 2 * i + 1]);
    }
  }

  // `pixels` are the block's two rows of RGB. It starts from the U and V that `block` has, and
  // takes one from `effort` for each that it tries.
  bool solve(const Byte* const (&pixels)[2], Block& block, int64_t& effort) const {
    Range channels[4][3], redder, bluer, blue_less_red;
    for (size_t p = 0; p < 4; ++p) {
      Range* own = channels[p];
      for (size_t c = 0; c < 3; ++c) own[c] = Range::before(pixels[p / 2][p % 2 * 3 + c]);
      redder = redder & (own[0] - own[1]);
      bluer = bluer & (own[2] - own[1]);
      blue_less_red = blue_less_red & (own[2] - own[0]);
    }
    if (redder.is_empty() || bluer.is_empty() || blue_less_red.is_empty()) return false;
    const auto where = [](const Rising& function, Range values) {
      return Range{function.first(values.low), function.last(values.high)};
    };
    return search({0, 255}, block.v, [&](int v) {
      --effort;
      const int red = term_of(v - 128, by_.red_v), green_v = term_of(v - 128, by_.green_v);
      const Range us = where(less_green_, redder - (red - green_v)) &
                       where(blue_less_green_, bluer - -green_v) &
                       where(blue_, blue_less_red - -red);
      return search(us, block.u, [&](int u) {
        --effort;
        for (size_t p = 0; p < 4; ++p) {
          const Range* own = channels[p];
          const Range values =
              (own[0] - red) & (own[1] - (green_v - less_green_(u))) & (own[2] - blue_(u));
          const Range ys = where(luma_, values);
          if (ys.is_empty()) return false;
          block.luma[p] = static_cast<Byte>(ys.low == 0 ? ys.high : ys.low);
        }
        block.u = static_cast<Byte>(u), block.v = static_cast<Byte>(v);
        return true;
      });
    });
  }

 private:
  struct Factors {
    Short redder, bluer;  // in 32768ths
  };

  Colours by_;
  Rising luma_, blue_, less_green_, blue_less_green_;
  Factors to_u_, to_v_;
  Short to_luma_;
};

const Inverse& inverse_of(Narrowing video) {
  static const Inverse kAll[] = {Inverse(colours_of(Narrowing::kBt601)),
                                 Inverse(colours_of(Narrowing::kBt709)),
                                 Inverse(colours_of(Narrowing::kJpeg))};
  return kAll[static_cast<size_t>(video) - static_cast<size_t>(Narrowing::kBt601)];
}

// Two rows of a frame as planes of red, green and blue, beside those that some Y, U and V give.
class Comparison {
 public:
  Comparison(VideoShape shape, Narrowing video, const Byte* rgb, ByteVector& memory)
      : rgb_(rgb),
        pixels_(2 * shape.width),
        step_(plane_room(pixels_)),
        colours_(colours_of(video)),
        wanted_(memory.scratch(6 * step_)),
        made_(wanted_ + 3 * step_) {}

  size_t step() const { return step_; }
  const Byte* rgb_of(size_t pair) const { return rgb_ + pair * pixels_ * 3; }

  const Byte* take(size_t pair) {
    kernels().planes->separate(rgb_of(pair), nullptr, {pixels_, 3, 1, step_, false}, wanted_);
    return wanted_;
  }

  bool matches(const VideoRows& rows) {
    kernels().planes->colour(rows, colours_, made_, step_);
    for (size_t at = 0; at < 3 * step_; at += step_) {
      if (!kernels().same(wanted_ + at, made_ + at, pixels_)) return false;
    }
    return true;
  }

  // After `matches`: a byte for each of eight columns from `x` on, which is 0 if it is right.
  uint64_t differences(size_t x) const {
    uint64_t found = 0;
    for (size_t at = x; at < 3 * step_; at += step_) {
      for (const size_t row : {at, at + pixels_ / 2}) {
        found |= load<uint64_t>(wanted_ + row) ^ load<uint64_t>(made_ + row);
      }
    }
    return found;
  }

 private:
  const Byte* const rgb_;
  const size_t pixels_, step_;
  const Colours colours_;
  Byte *const wanted_, *const made_;
};

}  // namespace

bool looks_like_video(VideoShape shape, Narrowing video, const Byte* rgb) {
  constexpr size_t kAcross = 8, kLeastColours = 4;
  uint32_t colours[kLeastColours];
  size_t count = 0;
  int64_t effort = 0;
  for (size_t i = 0; i < kAcross * kAcross; ++i) {
    const size_t place = (i * 27 + 36) % (kAcross * kAcross);  // The middle comes first.
    const size_t pair = (place / kAcross * 2 + 1) * shape.pairs / (2 * kAcross);
    const size_t x = (place % kAcross * 2 + 1) * shape.width / (4 * kAcross) * 2;
    const Byte* const upper = rgb + (2 * pair * shape.width + x) * 3;
    Block block{{}, 128, 128};
    if (!inverse_of(video).solve({upper, upper + 3 * shape.width}, block, effort)) return false;
    const uint32_t colour = load<uint32_t>(upper) & 0xffffff;
    if (count < kLeastColours && std::find(colours, colours + count, colour) == colours + count) {
      colours[count++] = colour;
    }
  }
  return count == kLeastColours;
}

bool find_planes(VideoShape shape, Narrowing video, const Byte* rgb, Byte* planes,
                 ByteVector& memory) {
  const Inverse& inverse = inverse_of(video);
  const size_t width = shape.width;
  Comparison comparison(shape, video, rgb, memory);
  auto effort = static_cast<int64_t>(48 * width * shape.pairs + 70'000);
  return each_strip(shape, planes, [&](const VideoStrip& strip) {
    for (size_t pair = 0; pair < strip.pairs; ++pair) {
      const VideoRows rows = strip.rows(pair);
      Byte *upper = planes + (rows.upper - planes), *lower = planes + (rows.lower - planes);
      Byte *us = planes + (rows.chroma - planes), *vs = us + width / 2;
      const size_t number = strip.first_pair + pair;
      inverse.estimate(comparison.take(number), comparison.step(), width, upper, lower, us, vs);
      if (comparison.matches(rows)) continue;
      for (size_t first = 0; first < width; first += 8) {
        uint64_t wrong = comparison.differences(first);
        for (size_t x = first; wrong != 0 && x < width; x += 2, wrong >>= 16) {
          if (wrong % 65536 == 0) continue;
          const Byte* const pixels = comparison.rgb_of(number) + 3 * x;
          const size_t like = x == 0 ? 0 : x / 2 - 1;  // Smooth planes take fewer bytes.
          Block block{{}, us[like], vs[like]};
          if (!inverse.solve({pixels, pixels + 3 * width}, block, effort) || effort < 0)
            return false;
          std::memcpy(upper + x, block.luma, 2), std::memcpy(lower + x, block.luma + 2, 2);
          us[x / 2] = block.u, vs[x / 2] = block.v;
        }
      }
      if (!comparison.matches(rows)) return false;
    }
    return true;
  });
}

bool planes_make(VideoShape shape, Narrowing video, const Byte* planes, const Byte* rgb,
                 ByteVector& memory) {
  Comparison comparison(shape, video, rgb, memory);
  return each_strip(shape, planes, [&](const VideoStrip& strip) {
    for (size_t pair = 0; pair < strip.pairs; ++pair) {
      comparison.take(strip.first_pair + pair);
      if (!comparison.matches(strip.rows(pair))) return false;
    }
    return true;
  });
}

}  // namespace fastframes
