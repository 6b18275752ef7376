#include "codec/track_reader.hpp"

#include "codec/extent.hpp"
#include "records/kinds.hpp"

namespace fastframes {

void TrackReader::expect(const TrackView& track, size_t observation) {
  if (track.plain) return;
  std::span<const Byte> bytes = bytes_to_prefetch(track, observation);
  if (track.extent) bytes = first_part_of(track, bytes);
  // Files are mapped in small pages, and finding each costs about as much as decoding it.
  for (size_t at = 0; track.extent && at < bytes.size(); at += 4096) prefetch(&bytes[at]);
  lookahead_.expect(bytes);
}

void TrackReader::run(const TrackView& track, std::span<const Target> targets,
                      const Transform* transform, bool widens) {
  while (!targets.empty()) {
    targets = targets.subspan(output_.begin(track, targets, transform, widens, plan_.writes));
    plan_.find_chains(track);
    const ReadPlan::Write* next = plan_.writes.data();
    for (const auto& [chain, count] : plan_.steps) {
      const Writes writes(std::exchange(next, next + count), count);
      is_in_file(track) ? decode_in_file(track, chain, writes) : decode(track, chain, writes);
    }
    output_.finish(track);
  }
}

void TrackReader::decode_in_file(const TrackView& track, const Chain& chain, Writes writes) {
  if (!std::exchange(is_guarded_, true)) InputFile::guard_copies();
  try {
    decode(fetch_chain(track, chain, file_memory_), chain, writes);
  } catch (const FormatError& error) {
    blame_file(track, error);
  }
}

void TrackReader::decode(const TrackView& track, const Chain& chain, Writes writes) {
  if (track.plain) {
    return each_frame(writes, [&](size_t frame, Writes same) {
      output_.put_frame(track.data.data() + track.bytes_of(frame), false, same);
    });
  }
  switch (family_of(track.key(chain.key).tag)) {  // Without a default, a new one is an error.
    case Family::kChanges: return decode_changes(track, chain.key, writes);
    case Family::kPredicted: return decode_predicted(track, chain, writes);
  }
}

// Links are applied to one frame, which stays in the cache.
void TrackReader::decode_changes(const TrackView& track, size_t key, Writes writes) {
  const size_t size = track.frame_size();
  Byte* const working = with_margins(working_memory_, size);
  const Byte* current = working;  // or a raw key, where it is stored
  const RecordHeader header = track.key(key);
  lookahead_.fetch(12);
  with_kind(header.tag, [&]<class Kind>(Kind) {
    if constexpr (Kind::kFamily == Family::kChanges && Kind::kRole == Role::kKey) {
      current = Kind::decode(header, track.frame(), {working, spare_memory_, lookahead_});
    }
  });
  lookahead_.fetch(8);

  const auto apply_link = [&](size_t frame) {
    const std::span<const Byte> link = track.link(frame);
    const Byte *record = link.data(), *end = record + link.size();
    if (record == end) return;
    if (current != working) std::memcpy(working, std::exchange(current, working), size);
    lookahead_.fetch(4);
    while (record != end) {
      const RecordHeader part = parse_header(record, 0);
      record = with_kind(part.tag, [&]<class Kind>(Kind) {
        if constexpr (Kind::kFamily == Family::kChanges && Kind::kRole == Role::kLink) {
          return Kind::apply(part, end, working);
        }
        return end;
      });
    }
  };
  size_t position = key;
  each_frame(writes, [&](size_t frame, Writes same) {
    while (position != frame) apply_link(position < frame ? ++position : position--);
    output_.put_frame(current, current == working, same);
  });
}

void TrackReader::decode_predicted(const TrackView& track, const Chain& chain, Writes writes) {
  const RecordHeader header = track.key(chain.key);
  records_.assign(1, PredictedKey::strips(header));
  for (size_t frame = chain.key + 1; frame < chain.end; ++frame) {
    // A file's frames may have been validated apart, each from its own key.
    expect_intact(!track.has_key(frame), "a link does not suit its keyframe");
    const std::span<const Byte> link = track.link(frame);
    records_.push_back(link.empty() ? nullptr : parse_header(link.data(), 0).body);
  }
  wanted_.clear();
  each_frame(writes, [&](size_t frame, Writes) { wanted_.push_back(frame - chain.key); });
  const Picture picture = PredictedKey::picture(header);
  output_.begin_strips(picture, writes);
  predicted_.decode(picture, track.frame_size(), records_, wanted_, output_, lookahead_);
  output_.finish_strips();
}

bool same_observation(const TrackView& a, size_t in_a, const TrackView& b, size_t in_b) {
  const size_t size = a.shape.count * a.frame_size() * narrowing_factor(a.narrowing);
  ByteVector both(2 * size);
  const Target first{in_a, both.data()}, second{in_b, both.data() + size};
  TrackReader reader;
  reader.read(a, {&first, 1});
  reader.read(b, {&second, 1});
  return same_bytes(first.to, second.to, size);
}

}  // namespace fastframes
