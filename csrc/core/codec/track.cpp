#include "codec/track.hpp"

#include "codec/lz4_block.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

// Parses the header at `record`, which like all of `data` is followed by padding.
RecordHeader checked_header(const Byte* record, const Byte* end) {
  const RecordHeader header = parse_header(record);
  expect_intact(header.body <= end && header.count <= static_cast<size_t>(end - header.body),
                "a frame is longer than its record");
  return header;
}

void validate_delta(const Byte* record, const Byte* end, size_t frame_size) {
  if (record == end) return;
  const RecordHeader header = checked_header(record, end);
  const bool dense = header.tag == Tag::kDenseDelta;
  expect_intact(dense || header.tag == Tag::kDelta, "a delta has an unknown tag");
  const auto length = static_cast<size_t>(end - header.body);
  const size_t entries = dense ? header.count : 2 * header.count;
  expect_intact(entries <= length, "a delta is longer than its record");
  Delta delta = delta_of(header);
  if (dense) delta.gaps = delta.masks;  // Any bytes will do, since their sum is not used.
  const DeltaExtent extent = kernels().measure(delta);
  expect_intact(dense ? header.count <= (frame_size + 7) / 8 : extent.last_word * 8 < frame_size,
                "a delta reaches outside its frame");
  expect_intact(entries + extent.bytes == length, "a delta does not match its masks");
}

void validate_link(const Byte* record, const Byte* end, size_t frame_size) {
  if (record != end && static_cast<Tag>(*record) == Tag::kRuns) {
    const RecordHeader header = checked_header(record, end);
    expect_intact(header.count * sizeof(Run) <= static_cast<size_t>(end - header.body),
                  "a list of runs is longer than its record");
    record = header.body;
    uint64_t reach = 0;
    for (size_t i = 0; i < header.count; ++i, record += sizeof(Run)) {
      const auto run = load<Run>(record);
      reach += uint64_t{run.skip} + run.length;
    }
    expect_intact(reach <= frame_size, "a run reaches outside its frame");
  }
  validate_delta(record, end, frame_size);
}

// Returns the end of the key.
const Byte* validate_key(const Byte* record, const Byte* end, const Track& track) {
  const RecordHeader key = checked_header(record, end);
  const size_t size = track.frame_size();
  if (key.tag == Tag::kRaw || key.tag == Tag::kLz4) {
    expect_intact(key.tag == Tag::kRaw ? key.count == size : lz4_can_hold(key.count, size),
                  "a keyframe has the wrong size");
  } else {
    expect_intact(key.tag == Tag::kEdges || (key.tag == Tag::kEdgesDown && track.row_size != 0),
                  "a keyframe has an unknown tag");
    validate_delta(key.body, key.body + key.count, size);
  }
  return key.body + key.count;
}

}  // namespace

size_t Track::nearest_key(size_t frame) const {
  const size_t before = key_at_or_before(frame);
  const size_t here = offset(frame + 1);
  const size_t limit = here + (here - offset(before + 1));
  for (size_t after = frame + 1; after < index.size(); ++after) {
    if (offset(after) >= limit || !has_link(after)) break;
    if (has_key(after)) return after;
  }
  return before;
}

void Track::prefetch_index(size_t frame) const {
  prefetch(&index[frame]);
  prefetch(&index[frame - std::min<size_t>(frame, 16)]);
  prefetch(&index[std::min(frame + 16, index.size() - 1)]);
}

std::span<const Byte> Track::bytes_to_prefetch(size_t frame) const {
  constexpr size_t kEnough = 4096;  // The hardware follows longer runs by itself.
  const size_t key = nearest_key(frame);
  const size_t begin = offset(std::min(key, frame));
  const size_t end = offset(std::max(key, frame + shape.count) + 1);
  const size_t size = std::min(end - begin, kEnough);
  return {data.data() + (key <= frame ? begin : end - size), size};
}

void Track::truncate(size_t observations) noexcept {
  const size_t frames = frame_count(observations);
  data.truncate(plain ? frames * frame_size() : offset(frames));
  if (!plain) index.resize(frames);
  starts.resize(start(observations - 1) == observations - 1 ? 0 : observations);
}

void Track::validate(size_t observations) const {
  expect_intact(starts.empty() || (starts.size() == observations && starts[0] == 0),
                "a stack starts out of place");
  for (size_t i = 1; i < starts.size(); ++i) {
    const uint32_t added = starts[i] - starts[i - 1];
    expect_intact(added == 1 || added == shape.count, "a stack starts out of place");
  }
  const size_t frames = frame_count(observations);
  expect_intact(data.size() < kLinked, "a chunk is too large");
  if (plain) {
    return expect_intact(index.empty() && data.size() == frames * frame_size(),
                         "a chunk has the wrong size");
  }
  expect_intact(index.size() == frames && index[0] == kKey, "a chunk starts without a keyframe");
  for (size_t frame = 0; frame < frames; ++frame) {
    expect_intact(offset(frame) <= offset(frame + 1) && offset(frame + 1) <= data.size(),
                  "a frame's offset is out of place");
    const Byte* record = data.data() + offset(frame);
    const Byte* end = data.data() + offset(frame + 1);
    if (has_key(frame)) record = validate_key(record, end, *this);
    if (!has_link(frame)) {
      expect_intact(has_key(frame) && record == end, "a frame has neither a key nor a delta");
    } else {
      validate_link(record, end, frame_size());
    }
  }
}

}  // namespace fastframes
