#include "codec/track_writer.hpp"

#include <numeric>

#include "codec/track_reader.hpp"

namespace fastframes {

void TrackWriter::reshape(StackShape shape) {
  shape_ = shape;
  oldest_ = 0;
  const size_t size = (shape.count + 1) * frame_size();
  if (ring_.size() != size) ring_ = ByteVector(size);
}

const Byte* TrackWriter::frames_of(const Byte* observation, Workspace& workspace) const {
  if (shape_.outer == 1) return observation;
  Byte* frames = workspace.frames.scratch(shape_.count * frame_size());
  kernels().split(observation, shape_, frames);
  return frames;
}

// Whether the held frames from `first` on are the first of `frames`. An add compares them twice,
// and goes back the second time, to meet those that are still in the first-level cache.
bool TrackWriter::matches(size_t first, const Byte* frames) const {
  const size_t count = shape_.count - first, size = frame_size();
  for (size_t i = 0; i < count; ++i) {
    const size_t frame = first == 0 ? i : count - 1 - i;
    if (!same_bytes(ring_.data() + place(first + frame), frames + frame * size, size)) return false;
  }
  return true;
}

// The copy is what gets encoded, so the track agrees with the ring even if the input is changing.
void TrackWriter::push(Track& track, const Byte* frame, Workspace& workspace) {
  Byte* copy = ring_.data() + place(shape_.count);
  copy_value(copy, frame, frame_size());
  workspace.encoder.append(track, copy, ring_.data() + place(shape_.count - 1));
  oldest_ = oldest_ == shape_.count ? 0 : oldest_ + 1;
}

void TrackWriter::begin(Track& empty, const Byte* observation, Workspace& workspace) {
  reshape(empty.shape);
  const Byte* frames = frames_of(observation, workspace);
  for (size_t i = 0; i < shape_.count; ++i) push(empty, frames + i * frame_size(), workspace);
}

void TrackWriter::resume(const Track& track, size_t last_observation, Workspace& workspace) {
  reshape(track.shape);
  const Target target{last_observation, ring_.data()};
  TrackReader().read(track, {&target, 1});
  if (shape_.outer != 1) {
    std::memcpy(ring_.data(), frames_of(ring_.data(), workspace), shape_.count * frame_size());
  }
}

bool TrackWriter::ends_with(const Byte* observation, Workspace& workspace) const {
  return matches(0, frames_of(observation, workspace));
}

bool TrackWriter::append(Track& track, size_t number, const Byte* observation,
                         Workspace& workspace) {
  const Byte* frames = frames_of(observation, workspace);
  const bool slid = matches(1, frames);
  const size_t added = slid ? 1 : shape_.count;
  if (!slid && track.starts.empty()) {
    track.starts.resize(number);
    std::iota(track.starts.begin(), track.starts.end(), 0u);
  }
  if (!track.starts.empty()) {
    track.starts.push_back(track.starts.back() + static_cast<uint32_t>(added));
  }
  for (size_t i = shape_.count - added; i < shape_.count; ++i) {
    push(track, frames + i * frame_size(), workspace);
  }
  return slid;
}

}  // namespace fastframes
