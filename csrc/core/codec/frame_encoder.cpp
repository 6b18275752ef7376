#include "codec/frame_encoder.hpp"

#include "codec/lz4_block.hpp"
#include "codec/run_finder.hpp"

namespace fastframes {
namespace {

// Below this, a frame's index entry and header cost about what compression could save.
constexpr size_t kSmallestCompressed = 128;

// A new key is due once the deltas since the last are this many times its size. Keys thus take a
// fixed share of the memory, and reaching a frame a fixed multiple of the work of its key.
constexpr size_t kDeltaBytesPerKeyByte = 5;
constexpr size_t kMaxFramesPerKey = 48;

// Where keys are frequent, all kinds are compared for one frame in this many. The others repeat
// the last kind.
constexpr size_t kFramesPerContest = 8;

DeltaBuilder empty_delta(size_t size, ByteVector& memory) {
  const size_t entries = size / 8 + 1 + kPadding;
  Byte* room = memory.scratch(2 * entries + size);
  return {room, room + entries, room + 2 * entries};
}

DeltaBuilder make_delta(const Byte* a, const Byte* b, size_t size, ByteVector& memory) {
  DeltaBuilder delta = empty_delta(size, memory);
  kernels().diff(a, b, size, delta);
  return delta;
}

size_t header_size(size_t count) {
  Byte header[kMaxRecordHeader];
  return write_header(header, Tag::kDelta, count);
}

// A dense delta decodes several times faster, so it may be a little larger.
bool is_dense(const DeltaBuilder& delta) {
  return delta.last_word < 2 * delta.words + (2 * delta.words + delta.byte_count) / 16;
}

size_t record_size(const DeltaBuilder& delta) {
  if (delta.words == 0) return 0;
  const size_t entries = is_dense(delta) ? delta.last_word + 1 : delta.words;
  return header_size(entries) + (is_dense(delta) ? entries : 2 * entries) + delta.byte_count;
}

void append_header(ByteVector& data, Tag tag, size_t count) {
  const size_t start = data.size();
  data.truncate(start + write_header(data.extend(kMaxRecordHeader), tag, count));
}

void append_delta(ByteVector& data, const DeltaBuilder& delta) {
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

bool is_noise(const Track& track, size_t frame) {
  return !track.has_link(frame) && track.key(frame).tag == Tag::kRaw;
}

}  // namespace

Track FrameEncoder::new_track(const Layout& layout) const {
  Track track;
  track.shape = layout.shape;
  track.row_size = layout.row_size;
  track.plain = codec_ == Codec::kNone || track.frame_size() < kSmallestCompressed;
  return track;
}

FrameEncoder::Link FrameEncoder::make_link(const Byte* previous, const Byte* frame, size_t size) {
  const DeltaBuilder delta = make_delta(previous, frame, size, link_memory_);
  runs_.truncate(0);
  const size_t runs = find_runs(previous, frame, size, delta, runs_);
  if (runs == 0) return {record_size(delta), 0, delta};
  DeltaBuilder rest = empty_delta(size, rest_memory_);
  subtract_runs(delta, {runs, runs_.data()}, rest);
  return {header_size(runs) + runs_.size() + record_size(rest), runs, rest};
}

// Gives a raw key where the kind asked for does not pay.
FrameEncoder::Key FrameEncoder::make_key(Tag tag, const Track& track, const Byte* frame) {
  const size_t size = track.frame_size();
  if (tag == Tag::kLz4) {
    Byte* block = lz4_memory_.scratch(size);
    if (const size_t length = lz4_compress(frame, size, block)) return {tag, length, block};
  } else if (tag != Tag::kRaw) {
    const size_t row = tag == Tag::kEdgesDown ? track.row_size : size;
    Byte* __restrict residue = residue_memory_.scratch(size + 64) + 64;
    residue[-1] = 0;
    std::memcpy(residue, frame, row);
    for (size_t i = row; i < size; ++i) residue[i] = frame[i] ^ frame[i - row];
    const DeltaBuilder edges = make_delta(residue, residue - 1, size,
                                          tag == Tag::kEdgesDown ? down_memory_ : across_memory_);
    if (record_size(edges) < size - size / 16) return {tag, record_size(edges), nullptr, edges};
  }
  return {Tag::kRaw, size, frame};
}

// Edges decode several times faster than LZ4, which has to be much smaller to win: the more so
// where the key is one of few, and adds little to the memory either way.
FrameEncoder::Key FrameEncoder::best_key(const Track& track, const Byte* frame, bool is_rare) {
  const Key lz4 = make_key(Tag::kLz4, track, frame);
  if (codec_ == Codec::kLz4) return lz4;
  Key edges = make_key(Tag::kEdges, track, frame);
  if (track.row_size != 0) {
    if (const Key down = make_key(Tag::kEdgesDown, track, frame); down.size < edges.size)
      edges = down;
  }
  return edges.tag != Tag::kRaw && 4 * edges.size <= (is_rare ? 8 : 5) * lz4.size ? edges : lz4;
}

void FrameEncoder::append(Track& track, const Byte* frame, const Byte* previous) {
  const size_t size = track.frame_size();
  if (track.plain) return track.data.append(frame, size);

  const size_t number = track.index.size();
  const bool contest = number % kFramesPerContest == 0;
  Key key;
  Link link;
  uint32_t flags = Track::kKey;
  if (!contest && number >= 2 && is_noise(track, number - 1) && is_noise(track, number - 2)) {
    key = make_key(Tag::kRaw, track, frame);
  } else if (number == 0 || codec_ == Codec::kLz4) {
    key = best_key(track, frame, true);
  } else {
    link = make_link(previous, frame, size);
    const size_t last = track.key_at_or_before(number - 1);
    const RecordHeader last_key = track.key(last);
    const size_t since = track.data.size() - track.offset(last + 1);
    const bool due = number - last >= kMaxFramesPerKey ||
                     (since != 0 && since >= kDeltaBytesPerKeyByte * last_key.count);
    flags = Track::kLinked;
    if (due || link.size > last_key.count) {
      key = due || contest || last_key.tag == Tag::kRaw
                ? best_key(track, frame, 4 * link.size < last_key.count)
                : make_key(last_key.tag, track, frame);
      // Deltas decode faster, above all than LZ4, so they win a near tie.
      if (link.size >= std::min(size, key.size + key.size / (key.tag == Tag::kLz4 ? 2 : 8) + 1)) {
        flags = Track::kKey;
      } else if (due) {
        flags |= Track::kKey;
      }
    }
  }

  track.index.push_back(static_cast<uint32_t>(track.data.size()) | flags);
  if (flags & Track::kKey) {
    append_header(track.data, key.tag, key.size);
    key.bytes ? track.data.append(key.bytes, key.size) : append_delta(track.data, key.edges);
  }
  if (flags & Track::kLinked) {
    if (link.runs != 0) {
      append_header(track.data, Tag::kRuns, link.runs);
      track.data.append(runs_.data(), runs_.size());
    }
    append_delta(track.data, link.delta);
  }
}

}  // namespace fastframes
