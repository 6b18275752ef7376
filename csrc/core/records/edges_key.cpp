#include "records/edges_key.hpp"

#include "records/delta.hpp"
#include "records/raw_key.hpp"

namespace fastframes {
namespace {

// Counts in single bytes, a block at a time, so that compilers use whole vectors.
template <class Holds>
size_t count_where(size_t first, size_t end, Holds holds) {
  constexpr size_t kBlock = 240;
  size_t total = 0;
  for (; first + kBlock <= end; first += kBlock) {
    Byte count = 0;
    for (size_t i = 0; i < kBlock; ++i) count = static_cast<Byte>(count + holds(first + i));
    total += count;
  }
  return total;
}

}  // namespace

// Each byte of the residue that is not zero takes a byte and a bit of a mask.
size_t EdgesKey::least_size(Tag tag, const Byte* frame, FrameSize size) {
  const auto across = [=](size_t i) { return frame[i] != frame[i - 1]; };
  const auto down = [=, row = size.row](size_t i) {
    return Byte(frame[i] ^ frame[i - row]) != Byte(frame[i - 1] ^ frame[i - 1 - row]);
  };
  const size_t bytes = tag == Tag::kEdges ? count_where(1, size.bytes, across)
                                          : count_where(size.row + 1, size.bytes, down);
  return bytes + bytes / 8;
}

KeyDraft EdgesKey::encode(Tag tag, const Byte* frame, FrameSize frame_size, Memory& memory) {
  const size_t size = frame_size.bytes, row = tag == Tag::kEdgesDown ? frame_size.row : size;
  Byte* __restrict residue = memory.residue.scratch(size + 64) + 64;
  residue[-1] = 0;
  std::memcpy(residue, frame, row);
  for (size_t i = row; i < size; ++i) residue[i] = frame[i] ^ frame[i - row];
  const DeltaBuilder edges = DeltaLink::encode(residue, residue - 1, size, memory.delta);
  if (DeltaLink::size(edges) >= size - size / 16) return RawKey::encode(frame, size);
  ByteVector& body = tag == Tag::kEdgesDown ? memory.down : memory.across;
  body.truncate(0);
  DeltaLink::append(body, edges);
  return {tag, {body.data(), body.size()}};
}

const Byte* EdgesKey::check(const RecordHeader& key, const Byte*, FrameSize frame) {
  expect_intact(key.tag == Tag::kEdges || frame.row != 0, "a keyframe has an unknown tag");
  const Byte* end = key.body + key.count;
  if (key.count != 0) DeltaLink::check(checked_header(key.body, end, frame.bytes), end, frame);
  return end;
}

const Byte* EdgesKey::decode(const RecordHeader& key, FrameSize frame, const Canvas& canvas) {
  Byte* residue = key.tag == Tag::kEdges ? canvas.frame : canvas.spare.scratch(frame.bytes);
  std::memset(residue, 0, frame.bytes);
  if (key.count != 0) DeltaLink::apply(parse_header(key.body, frame.bytes), nullptr, residue);
  canvas.lookahead.fetch(12);
  kernels().fill_across(residue, frame.bytes);
  if (residue != canvas.frame) kernels().fill_down(residue, frame.bytes, frame.row, canvas.frame);
  return canvas.frame;
}

}  // namespace fastframes
