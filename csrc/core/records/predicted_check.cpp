#include "records/predicted.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

void expect_within(bool condition) {
  expect_intact(condition, "a strip is longer than its record");
}

// Returns the end of the plane.
const Byte* check_plane(const Byte* plane, const Byte* end, size_t pixels) {
  expect_within(end - plane >= 2);
  const size_t count = load<std::uint16_t>(plane) & (kFromAbove - 1);
  const Byte* entries = plane + 2;
  expect_within(2 * count <= static_cast<size_t>(end - entries));
  uint32_t blocks = 0, bytes = 0;
  for (size_t i = 0; i < count; ++i) {  // Without a table, so that compilers vectorise it.
    const uint32_t entry = load<std::uint16_t>(entries + 2 * i);
    const uint32_t sevens = entry & entry >> 1 & entry >> 2 & 01111;
    const uint32_t pairs =
        (entry & 0707) + (entry >> 3 & 0707) + (sevens & 0101) + (sevens >> 3 & 0101);
    blocks += (entry >> 12) + 1;
    bytes += 2 + pairs % 64 + pairs / 64;
  }
  expect_intact(blocks <= (pixels + kBlockBytes - 1) / kBlockBytes,
                "a plane reaches outside its strip");
  expect_within(bytes <= static_cast<size_t>(end - entries));
  return entries + bytes;
}

const Byte* check_strips(const Byte* begin, const Byte* end, const Picture& picture, size_t size) {
  const size_t count = picture.strips(size);
  expect_within(4 * count <= static_cast<size_t>(end - begin));
  const Byte* next = begin + 4 * count;
  for (size_t strip = 0; strip < count; ++strip) {
    expect_intact(load<uint32_t>(begin + 4 * strip) == next - begin, "a strip is out of place");
    const size_t pixels = picture.strip(strip).shape.pixels;
    for (size_t c = 0; c < picture.channels; ++c) next = check_plane(next, end, pixels);
  }
  expect_intact(next == end, "a record has bytes past its strips");
  return end;
}

}  // namespace

const Byte* PredictedKey::check(const RecordHeader& key, const Byte*, FrameSize frame) {
  expect_within(key.count >= sizeof(Picture));
  const Picture picture = PredictedKey::picture(key);
  expect_intact(picture.pixels > 1 && picture.channels != 0 && picture.channels <= kMaxChannels &&
                    frame.bytes != 0 && frame.bytes % picture.image_bytes() == 0 &&
                    picture.stride >= kMinStride && picture.strip_pixels != 0 &&
                    picture.strip_pixels <= kMaxStripPixels && picture.flags < 2 * Picture::kColour,
                "a keyframe's picture does not fit its frame");
  return check_strips(strips(key), key.body + key.count, picture, frame.bytes);
}

const Byte* PredictedLink::check(const RecordHeader& link, const Picture& picture,
                                 FrameSize frame) {
  return check_strips(link.body, link.body + link.count, picture, frame.bytes);
}

}  // namespace fastframes
