#include <atomic>

#include "records/predicted.hpp"
#include "support/thread_pool.hpp"

namespace fastframes {
namespace {

constexpr size_t kSampled = 4 * kBlockBytes;  // what PlaneKernels::cost reads
constexpr Byte kZeros[kSampled] = {};

// Less than this is encoded before another thread has woken.
constexpr size_t kEncodedBytesPerThread = size_t{192} << 10;

// The sizes of a sample of a plane, as it is and less the row above.
struct Costs {
  size_t as_is = 0, from_above = 0;

  void add(const Byte* bytes, const Byte* above) {
    as_is += kernels().planes->cost(bytes, kZeros);
    from_above += kernels().planes->cost(bytes, above);
  }
  // Summing down the rows takes time to decode, so it has to save something.
  bool favour_above() const { return from_above + from_above / 32 < as_is; }
  size_t best() const { return favour_above() ? from_above : as_is; }
};

bool is_better_from_above(const Byte* plane, size_t pixels, size_t stride) {
  if (pixels < stride + kSampled) return false;
  const size_t span = pixels - stride - kSampled, step = std::max(span / 4, kSampled);
  Costs costs;
  for (size_t at = std::min(step, span) / 2; at <= span; at += step) {
    costs.add(plane + stride + at, plane + at);
  }
  return costs.favour_above();
}

// The most that one strip takes, and what packing may write past that.
size_t strip_bound(const Picture& picture) {
  const size_t blocks = (picture.strip_pixels + kBlockBytes - 1) / kBlockBytes;
  return picture.channels * (2 + blocks * (kBlockBytes + 2)) + kPadding;
}

// Returns the end of what it wrote.
Byte* encode_strip(const Picture& picture, size_t number, const Byte* frame, const Byte* previous,
                   ByteVector& memory, Byte* to) {
  const PlaneKernels& set = *kernels().planes;
  const auto [start, shape] = picture.strip(number);
  const size_t pixels = shape.pixels, room = shape.plane_step, stride = picture.stride;
  Byte* spare = memory.scratch((shape.channels + 1) * room);
  Byte* plane = spare + room;
  set.separate(frame + start, previous ? previous + start : nullptr, shape, plane);
  for (size_t c = 0; c < shape.channels; ++c, plane += room) {
    // A strip of one row or less has only neighbours to its left to go by.
    const bool from_above =
        pixels < stride + kSampled ? !previous : is_better_from_above(plane, pixels, stride);
    if (from_above) set.differentiate(plane, pixels, stride, spare);
    Byte* residuals = from_above ? spare : plane;
    std::memset(residuals + pixels, 0, room - pixels);
    const PackedSize packed = set.pack(residuals, pixels, to + 2);
    store(to, static_cast<std::uint16_t>(packed.entries | (from_above ? kFromAbove : 0)));
    to += 2 + packed.bytes;
  }
  return to;
}

}  // namespace

PredictedEncoder::Estimate PredictedEncoder::estimate(const Picture& picture, size_t size,
                                                      const Byte* frame, const Byte* previous) {
  // Patches of 128 pixels, and of those above them, are spread evenly over all images.
  const bool has_rows = picture.pixels >= picture.stride + kPatchPixels;
  const size_t stride = has_rows ? picture.stride : 1;
  const size_t span = picture.pixels - stride - kPatchPixels + 1;
  const size_t places = span * (size / picture.image_bytes());
  const size_t patches = std::clamp<size_t>(size / picture.channels / kPatchPixels / 8, 4, 24);
  const size_t room = picture.channels * plane_room(kPatchPixels);
  Byte* above = planes_.scratch(2 * room);

  Costs key[kMaxChannels], link[kMaxChannels], plain_key[kMaxChannels];
  for (size_t i = 0; i < patches; ++i) {
    const size_t place = places * (2 * i + 1) / (2 * patches);
    const auto sample = [&](const Byte* less, bool colour, Costs* costs) {
      for (size_t row = 0; row < 2; ++row) {
        auto [start, shape] = picture.part(place / span, place % span + row * stride, kPatchPixels);
        shape.colour = colour;
        kernels().planes->separate(frame + start, less ? less + start : nullptr, shape,
                                   above + row * room);
      }
      for (size_t c = 0, at = 0; c < picture.channels; ++c, at += plane_room(kPatchPixels)) {
        costs[c].add(above + room + at, above + at);
      }
    };
    const bool colour = picture.flags & Picture::kColour;
    sample(nullptr, colour, key);
    previous ? sample(previous, colour, link) : colour ? sample(nullptr, false, plain_key) : void();
  }

  const auto total = [&](const Costs* costs) {
    size_t bytes = 0;
    for (size_t c = 0; c < picture.channels; ++c) bytes += costs[c].best();
    return bytes * (size / picture.channels) / (patches * kPatchPixels);
  };
  Estimate result{total(key), previous ? total(link) : size, picture};
  if (!previous && picture.flags & Picture::kColour && total(plain_key) < result.key) {
    result.key = total(plain_key);
    result.picture.flags ^= Picture::kColour;
  }
  return result;
}

void PredictedEncoder::append(ByteVector& data, const Picture& picture, size_t size,
                              const Byte* frame, const Byte* previous, size_t threads) {
  const size_t count = picture.strips(size), bound = strip_bound(picture), begin = data.size();
  const size_t lead = previous ? 0 : sizeof(Picture), table = 4 * count;

  // The count is not known yet, so it gets as many bytes as the largest would need.
  const size_t header = header_size(lead + table + count * bound);
  Byte* const record = data.extend(header + lead + table + count * bound);
  Byte* const strips = record + header + lead;
  Byte* next = strips + table;
  if (!previous) store(record + header, picture);

  threads = threads_for(size / kEncodedBytesPerThread, threads);
  std::vector<Byte*> ends(threads > 1 ? count : 0);
  Byte* apart = threads > 1 ? strips_.scratch(count * bound) : nullptr;
  if (threads > 1) {
    std::atomic<size_t> taken = 0;
    share_work(threads, [&] {
      ByteVector memory;
      for (size_t i; (i = taken++) < count;) {
        ends[i] = encode_strip(picture, i, frame, previous, memory, apart + i * bound);
      }
    });
  }
  for (size_t i = 0; i < count; ++i) {
    store(strips + 4 * i, static_cast<uint32_t>(next - strips));
    next = apart ? std::copy(apart + i * bound, ends[i], next)
                 : encode_strip(picture, i, frame, previous, planes_, next);
  }

  const auto body = static_cast<size_t>(next - record) - header;
  const bool is_empty = previous && body == table + 2 * count * picture.channels;
  data.truncate(is_empty ? begin : begin + header + body);
  record[0] = static_cast<Byte>(previous ? Tag::kPredictedLink : Tag::kPredictedKey);
  for (size_t i = 1; i < header; ++i) {
    record[i] = static_cast<Byte>((body >> 7 * (i - 1) & 0x7f) | (i + 1 < header ? 0x80 : 0));
  }
}

}  // namespace fastframes
