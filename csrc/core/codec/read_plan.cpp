#include "codec/read_plan.hpp"

namespace fastframes {

Chain Chain::to(const TrackView& track, size_t frame) {
  if (track.plain) return {frame, frame, frame + 1};
  const size_t before = track.key_at_or_before(frame), here = track.offset(frame + 1);
  const size_t limit = here + (here - track.offset(before + 1));
  for (size_t after = frame + 1; after < track.index.size(); ++after) {
    if (track.offset(after) >= limit || !track.has_link(after)) break;
    if (track.has_key(after)) return {after, frame, frame + 1};
  }
  return {before, frame, frame + 1};
}

bool Chain::extend_to(const TrackView& track, size_t frame) {
  const bool is_reached =
      frame < end || (frame == end ? track.plain || track.has_link(frame)
                                   : !track.plain && track.key_at_or_before(frame) < end);
  if (is_reached) end = frame + 1;
  return is_reached;
}

void ReadPlan::find_chains(const TrackView& track) {
  steps.clear();
  for (size_t i = 0; i < writes.size();) {
    const size_t first = i;
    Chain chain = Chain::to(track, writes[i].frame);
    while (++i < writes.size() && chain.extend_to(track, writes[i].frame)) {
    }
    steps.push_back({chain, i - first});
  }
}

void prefetch_index(const TrackView& track, size_t observation) {
  const size_t frame = track.start(observation);
  if (track.plain) {
    const size_t size = (track.shape.count + 1) * track.frame_size();
    return prefetch(track.data.data() + track.bytes_of(frame), std::min<size_t>(size, 256));
  }
  prefetch(track.index.address(frame));
  prefetch(track.index.address(frame - std::min<size_t>(frame, 16)));
  prefetch(track.index.address(std::min(frame + 16, track.index.size() - 1)));
}

std::span<const Byte> bytes_to_prefetch(const TrackView& track, size_t observation) {
  constexpr size_t kEnough = size_t{96} << 10;
  if (track.plain) return {};
  Chain chain = Chain::to(track, track.start(observation));
  chain.end += track.shape.count;
  const size_t begin = track.offset(chain.first_record());
  const size_t end = track.offset(chain.end_of_records());
  const size_t size = std::min(end - begin, kEnough);
  return {track.data.data() + (chain.key <= chain.first ? begin : end - size), size};
}

size_t cut_slice(const TrackView& track, size_t first, size_t last, Track& slice) {
  const size_t begin = track.start(first), count = track.frame_count(last + 1) - begin;
  slice.reset(track);
  if (track.plain) {
    slice.data.append(track.data.data() + track.bytes_of(begin), count * track.frame_size());
    return 0;
  }
  const auto append = [&](size_t frame, bool as_link) {
    const Byte* record = track.data.data() + track.offset(frame);
    const std::span<const Byte> link = track.link(frame);
    const auto bytes = as_link ? link : std::span(record, link.data());
    slice.index.push_back(static_cast<uint32_t>(slice.data.size()) |
                          (as_link ? TrackView::kLinked : TrackView::kKey));
    slice.data.append(bytes.data(), bytes.size());
  };
  each_chain(track, first, last, [&](const Chain& chain) {
    size_t frame = chain.key;
    append(frame, false);
    while (frame > chain.first) append(frame--, true);
    while (++frame < chain.end) append(frame, true);
  });
  return slice.index.size() - count;
}

}  // namespace fastframes
