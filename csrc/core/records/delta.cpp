#include "records/delta.hpp"

#include "support/errors.hpp"

namespace fastframes {
namespace {

// A dense delta decodes several times faster, so it may be a little larger.
bool is_dense(const DeltaBuilder& delta) {
  return delta.last_word < 2 * delta.words + (2 * delta.words + delta.byte_count) / 16;
}

}  // namespace

DeltaBuilder DeltaLink::empty(size_t size, ByteVector& memory) {
  const size_t entries = size / 8 + 1 + kPadding;
  Byte* room = memory.scratch(2 * entries + size);
  return {room, room + entries, room + 2 * entries};
}

DeltaBuilder DeltaLink::encode(const Byte* a, const Byte* b, size_t size, ByteVector& memory) {
  DeltaBuilder delta = empty(size, memory);
  kernels().diff(a, b, size, delta);
  return delta;
}

size_t DeltaLink::size(const DeltaBuilder& delta) {
  if (delta.words == 0) return 0;
  const size_t entries = is_dense(delta) ? delta.last_word + 1 : delta.words;
  return header_size(entries) + (is_dense(delta) ? entries : 2 * entries) + delta.byte_count;
}

void DeltaLink::append(ByteVector& data, const DeltaBuilder& delta) {
  if (delta.words == 0) return;
  if (is_dense(delta)) {
    append_header(data, Tag::kDenseDelta, delta.last_word + 1);
    Byte* __restrict mask = data.extend(delta.last_word + 1);
    std::memset(mask, 0, delta.last_word + 1);
    for (size_t i = 0; i < delta.words; ++i) *(mask += delta.gaps[i]) = delta.masks[i];
  } else {
    append_header(data, Tag::kDelta, delta.words);
    data.append(delta.gaps, delta.words);
    data.append(delta.masks, delta.words);
  }
  data.append(delta.bytes, delta.byte_count);
}

const Byte* DeltaLink::check(const RecordHeader& link, const Byte* end, FrameSize frame) {
  const bool dense = link.tag == Tag::kDenseDelta;
  expect_intact(dense || link.tag == Tag::kDelta, "a delta has an unknown tag");
  const auto length = static_cast<size_t>(end - link.body);
  const size_t entries = dense ? link.count : 2 * link.count;
  expect_intact(entries <= length, "a delta is longer than its record");
  Delta delta = parse(link);
  if (dense) delta.gaps = delta.masks;  // Any bytes will do, since their sum is not used.
  const DeltaExtent extent = kernels().measure(delta);
  expect_intact(dense ? link.count <= (frame.bytes + 7) / 8 : extent.last_word * 8 < frame.bytes,
                "a delta reaches outside its frame");
  expect_intact(entries + extent.bytes == length, "a delta does not match its masks");
  return end;
}

}  // namespace fastframes
