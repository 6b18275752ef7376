#include "codec/track_slice.hpp"

namespace fastframes {

size_t slice_start(const Track& track, size_t observation) {
  const size_t frame = track.start(observation);
  return track.plain ? frame : track.key_at_or_before(frame);
}

void prefetch_slice_index(const Track& track, size_t observation) {
  if (track.plain) return;
  const size_t frame = track.start(observation);
  for (size_t back = 0; back <= 32; back += 16)
    prefetch(&track.index[frame - std::min(frame, back)]);
}

void prefetch_slice(const Track& track, size_t observation) {
  constexpr size_t kEnough = 4096;  // The hardware follows longer runs by itself.
  if (track.plain) return;
  const size_t begin = track.offset(slice_start(track, observation));
  const size_t end = track.offset(track.frame_count(observation + 2));
  prefetch(track.data.data() + begin, std::min(end - begin, kEnough));
}

void cut_slice(const Track& track, size_t first, size_t observation, Track& slice) {
  const size_t end = track.frame_count(observation + 1);
  slice.shape = track.shape;
  slice.row_size = track.row_size;
  slice.plain = track.plain;
  slice.data.truncate(0);
  slice.index.clear();
  slice.starts.clear();
  const Byte* data = track.data.data();
  if (track.plain) {
    return slice.data.append(data + first * track.frame_size(), (end - first) * track.frame_size());
  }
  // The first frame's link leads out of the slice, so only its key is kept.
  const RecordHeader key = track.key(first);
  const Byte* record = data + track.offset(first);
  slice.data.append(record, static_cast<size_t>(key.body + key.count - record));
  slice.index.push_back(Track::kKey);
  const size_t rest = track.offset(first + 1);
  const auto shift = static_cast<uint32_t>(rest - slice.data.size());
  for (size_t frame = first + 1; frame < end; ++frame) {
    slice.index.push_back(track.index[frame] - shift);
  }
  slice.data.append(data + rest, track.offset(end) - rest);
}

}  // namespace fastframes
