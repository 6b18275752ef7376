#include "records/lz4_key.hpp"

#include <lz4.h>

#include "records/long_matches.hpp"
#include "records/raw_key.hpp"
#include "support/errors.hpp"

namespace fastframes {

constexpr const char* kDamaged = "a stored LZ4 frame is damaged";

size_t lz4_compress(const Byte* frame, size_t size, Byte* block) noexcept {
  if (size < 32) return 0;
  return static_cast<size_t>(
      LZ4_compress_default(reinterpret_cast<const char*>(frame), reinterpret_cast<char*>(block),
                           static_cast<int>(size), static_cast<int>(size - size / 16)));
}

bool lz4_can_hold(size_t block_size, size_t size) noexcept {
  return block_size < size && size <= kMaxObservationBytes && size / 255 <= block_size;
}

void lz4_decompress(const Byte* block, size_t block_size, Byte* frame, size_t size) {
  const int decoded =
      LZ4_decompress_safe(reinterpret_cast<const char*>(block), reinterpret_cast<char*>(frame),
                          static_cast<int>(block_size), static_cast<int>(size));
  if (decoded != static_cast<int>(size)) throw FormatError(kDamaged);
}

KeyDraft Lz4Key::encode(const Byte* frame, size_t size, ByteVector& memory) {
  Byte* block = memory.scratch(size);
  const size_t length = lz4_compress(frame, size, block);
  return length != 0 ? KeyDraft{Tag::kLz4, {block, length}} : RawKey::encode(frame, size);
}

bool Lz4Key::hastily_fits(const Byte* frame, size_t size, size_t limit, ByteVector& memory) {
  constexpr int kAcceleration = 16;
  return LZ4_compress_fast(reinterpret_cast<const char*>(frame),
                           reinterpret_cast<char*>(memory.scratch(size)), static_cast<int>(size),
                           static_cast<int>(std::min(limit, size)), kAcceleration) != 0;
}

KeyDraft Lz4Key::encode_long(const Byte* frame, size_t size, size_t pixel_size, size_t limit,
                             ByteVector& memory) {
  Byte* block = memory.scratch(size);
  const size_t length = compress_long_matches({frame, size}, pixel_size, block,
                                              std::min(limit, size - size / 16 - 1));
  return length != 0 ? KeyDraft{Tag::kLz4, {block, length}} : RawKey::encode(frame, size);
}

bool Lz4Key::is_long(const RecordHeader& key) {
  return key.tag == Tag::kLz4 && has_long_matches({key.body, key.count});
}

const Byte* Lz4Key::check(const RecordHeader& key, const Byte*, FrameSize frame) {
  expect_intact(lz4_can_hold(key.count, frame.bytes), "a keyframe has the wrong size");
  return key.body + key.count;
}

const Byte* Lz4Key::decode(const RecordHeader& key, FrameSize frame, const Canvas& canvas) {
  if (!is_long(key)) {
    lz4_decompress(key.body, key.count, canvas.frame, frame.bytes);
  } else if (!kernels().expand_lz4(key.body, key.count, canvas.frame, frame.bytes)) {
    throw FormatError(kDamaged);
  }
  return canvas.frame;
}

}  // namespace fastframes
