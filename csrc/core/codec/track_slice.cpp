#include "codec/track_slice.hpp"

namespace fastframes {

void prefetch_slice_index(const TrackView& track, size_t observation) {
  if (!track.plain) track.prefetch_index(track.start(observation));
}

void prefetch_slice(const TrackView& track, size_t observation) {
  if (track.plain) return;
  const std::span<const Byte> bytes = track.bytes_to_prefetch(track.start(observation));
  prefetch(bytes.data(), bytes.size());
}

size_t cut_slice(const TrackView& track, size_t first, size_t last, Track& slice) {
  const size_t begin = track.start(first), end = track.frame_count(last + 1);
  slice.reset(track);
  if (track.plain) {
    const size_t size = track.frame_size();
    slice.data.append(track.data.data() + begin * size, (end - begin) * size);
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
  size_t frame = track.nearest_key(begin);
  append(frame, false);
  while (frame > begin) append(frame--, true);
  while (++frame < end) append(frame, track.has_link(frame));
  return slice.index.size() - (end - begin);
}

}  // namespace fastframes
