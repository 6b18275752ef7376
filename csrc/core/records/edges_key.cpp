#include "records/edges_key.hpp"

#include "records/delta.hpp"
#include "records/raw_key.hpp"

namespace fastframes {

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
