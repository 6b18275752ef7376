#include "codec/track_view.hpp"

#include "records/kinds.hpp"

namespace fastframes {
namespace {

// Checks the record at `record`, and returns its end. `key` is the last key, and becomes this one.
const Byte* check_record(const Byte* record, const Byte* end, Role role, FrameSize frame,
                         RecordHeader& key) {
  const RecordHeader header = checked_header(record, end, frame.bytes);
  return with_kind(header.tag, [&]<class Kind>(Kind) {
    expect_intact(Kind::kRole == role, "a record has an unknown tag");
    if (role == Role::kKey) key = header;
    expect_intact(Kind::kFamily == family_of(key.tag), "a link does not suit its keyframe");
    if constexpr (std::is_same_v<Kind, PredictedLink>) {
      expect_intact(header.body + header.count == end, "a record has bytes past its strips");
      return Kind::check(header, PredictedKey::picture(key), frame);
    } else {
      return Kind::check(header, end, frame);
    }
  });
}

}  // namespace

void TrackView::validate(size_t observations) const {
  validate_index(observations);
  validate_records(0, index.size());
}

void TrackView::validate_index(size_t observations) const {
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
  for (size_t i = 0; i < frames; ++i) {
    expect_intact(offset(i) <= offset(i + 1) && offset(i + 1) <= data.size(),
                  "a frame's offset is out of place");
  }
}

void TrackView::validate_records(size_t first, size_t end_frame) const {
  if (plain) return;
  RecordHeader last_key = has_key(first) ? RecordHeader{} : key(key_at_or_before(first));
  for (size_t i = first; i < end_frame; ++i) {
    const Byte* record = data.data() + offset(i);
    const Byte* end = data.data() + offset(i + 1);
    const Tag tag_before = last_key.tag;
    if (has_key(i)) record = check_record(record, end, Role::kKey, frame(), last_key);
    if (!has_link(i)) {
      expect_intact(has_key(i) && record == end, "a frame has neither a key nor a delta");
    } else if (has_key(i)) {
      expect_intact(
          family_of(tag_before) == Family::kChanges && family_of(last_key.tag) == Family::kChanges,
          "a link does not suit its keyframe");
    }
    while (record != end) record = check_record(record, end, Role::kLink, frame(), last_key);
  }
}

}  // namespace fastframes
