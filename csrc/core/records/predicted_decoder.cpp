#include "records/predicted.hpp"

namespace fastframes {
namespace {

// The sum of one plane's records so far. Residuals from above wait in a sum of their own, so that
// the frames that are only passed over share one integration.
class PlaneSum {
 public:
  void reset(Byte* values, Byte* waiting, size_t pixels, size_t stride) {
    *this = {};
    values_ = values;
    waiting_ = waiting;
    pixels_ = pixels;
    stride_ = stride;
  }

  // Returns the end of the plane at `from`. With `spare`, nothing is left waiting.
  const Byte* add(const Byte* from, Byte* spare) {
    const size_t header = load<std::uint16_t>(from), entries = header & (kFromAbove - 1);
    from += 2;
    if (entries == 0) return from;
    if (!(header & kFromAbove)) return unpack(from, entries, values_, has_values_);
    if (!spare || is_waiting_) return unpack(from, entries, waiting_, is_waiting_);
    bool is_filled = false;
    from = unpack(from, entries, spare, is_filled);
    integrate(spare);
    return from;
  }

  // Makes the values those of the last record.
  void settle() {
    if (std::exchange(is_waiting_, false)) integrate(waiting_);
    if (!std::exchange(has_values_, true)) std::memset(values_, 0, plane_room(pixels_));
  }

 private:
  const Byte* unpack(const Byte* from, size_t entries, Byte* to, bool& is_filled) const {
    const PlaneKernels& set = *kernels().planes;
    const bool is_full = entries * kBlockBytes >= pixels_;
    if (std::exchange(is_filled, true)) return set.unpack_onto(from, entries, is_full, to);
    if (!is_full) std::memset(to, 0, plane_room(pixels_));
    return set.unpack(from, entries, is_full, to);
  }

  void integrate(Byte* residuals) {
    kernels().planes->integrate(residuals, pixels_, stride_, values_,
                                std::exchange(has_values_, true));
  }

  Byte *values_ = nullptr, *waiting_ = nullptr;
  size_t pixels_ = 0, stride_ = 0;
  bool has_values_ = false, is_waiting_ = false;
};

}  // namespace

void PredictedDecoder::decode(const Picture& picture, size_t size,
                              std::span<const Byte* const> records, std::span<const size_t> wanted,
                              StripSink& sink, Lookahead& lookahead) {
  const size_t channels = picture.channels, room = plane_room(picture.strip_pixels);
  const size_t margin = (sink.margin + 63) / 64 * 64;
  Byte* const values = memory_.scratch((2 * channels + 1) * room + 2 * margin) + margin;
  Byte* const spare = values + channels * room;
  PlaneSum sums[kMaxChannels];
  // Little of a large frame was fetched ahead, and its records are read in turns, which hides from
  // the CPU that each goes on. So while one strip is decoded, about as much of the next is fetched.
  const size_t count = picture.strips(size);
  const bool looks_down = count > 4;
  for (size_t strip = 0; strip < count; ++strip) {
    Picture::Strip part = picture.strip(strip);
    part.shape.plane_step = room;
    if (!sink.needs(part)) continue;
    for (size_t c = 0; c < channels; ++c) {
      sums[c].reset(values + c * room, spare + (c + 1) * room, part.shape.pixels, picture.stride);
    }
    for (size_t link = 0, frame = 0; link < records.size(); ++link) {
      const bool is_wanted = wanted[frame] == link;
      const Byte *from = records[link], *ahead = nullptr;
      if (from && looks_down && strip + 1 < count)
        ahead = from + load<uint32_t>(from + 4 * strip + 4);
      if (from) from += load<uint32_t>(from + 4 * strip);
      for (size_t c = 0; c < channels; ++c) {
        if (from) {
          const Byte* begin = from;
          from = sums[c].add(from, is_wanted ? spare : nullptr);
          const auto used = static_cast<size_t>(from - begin);
          if (ahead) {
            prefetch(std::exchange(ahead, ahead + used), used + 64);
          } else {
            lookahead.fetch(used / 64 + 1);
          }
        }
        if (is_wanted) sums[c].settle();
      }
      if (is_wanted) sink.take(frame++, values, part);
    }
  }
}

}  // namespace fastframes
