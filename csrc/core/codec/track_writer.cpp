#include "codec/track_writer.hpp"

#include <numeric>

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

// Whether the held frames from `first` on are, at `offset`, the first of `pieces`. An add compares
// them twice, and goes back the second time, to meet those that are still in the first-level cache.
bool TrackWriter::matches(size_t first, size_t offset, const Byte* pieces, size_t size) const {
  const size_t count = shape_.count - first;
  for (size_t i = 0; i < count; ++i) {
    const size_t frame = first == 0 ? i : count - 1 - i;
    const Byte* held = ring_.data() + place(first + frame) + offset;
    if (!kernels().same(held, pieces + frame * size, size)) return false;
  }
  return true;
}

// Cuts an observation into pieces of its frames, few enough at a time to stay in the first-level
// cache, for as long as `visit(offset, pieces, size)` returns true.
template <class Visit>
bool TrackWriter::each_piece(const Byte* observation, Workspace& workspace, Visit visit) const {
  constexpr size_t kBytes = 8192;
  const auto [outer, count, inner] = shape_;
  if (outer == 1) return visit(0, observation, inner);
  const size_t most = std::min(outer, (kBytes / (count * inner) + 64) / 64 * 64);
  Byte* pieces = workspace.frames.scratch(most * count * inner);
  for (size_t row = 0; row < outer; row += most) {
    const size_t rows = std::min(most, outer - row);
    kernels().split(observation + row * count * inner, {rows, count, inner}, pieces);
    if (!visit(row * inner, pieces, rows * inner)) return false;
  }
  return true;
}

// The copy in the ring is what gets encoded, so the track agrees with the ring even if the input is
// changing.
void TrackWriter::push(Track& track, const TrackStyle& style, Workspace& workspace) {
  workspace.encoder.append(track, style, next_frame(), last_frame());
  oldest_ = oldest_ == shape_.count ? 0 : oldest_ + 1;
}

void TrackWriter::push_all(Track& track, const TrackStyle& style, const Byte* observation,
                           Workspace& workspace) {
  const Byte* frames = frames_of(observation, workspace);
  for (size_t i = 0; i < shape_.count; ++i) {
    copy_value(next_frame(), frames + i * frame_size(), frame_size());
    push(track, style, workspace);
  }
}

void TrackWriter::begin(Track& empty, const TrackStyle& style, const Byte* observation,
                        Workspace& workspace) {
  reshape(empty.shape);
  push_all(empty, style, observation, workspace);
}

void TrackWriter::resume(const TrackView& track, size_t last_observation, Workspace& workspace) {
  reshape(track.shape);
  const Target target{last_observation, ring_.data()};
  workspace.reader.read_stored(track, {&target, 1});
  if (shape_.outer != 1) {
    std::memcpy(ring_.data(), frames_of(ring_.data(), workspace), shape_.count * frame_size());
  }
}

bool TrackWriter::ends_with(const Byte* observation, Workspace& workspace) const {
  return each_piece(observation, workspace, [&](size_t offset, const Byte* pieces, size_t size) {
    return matches(0, offset, pieces, size);
  });
}

bool TrackWriter::append(Track& track, const TrackStyle& style, size_t number,
                         const Byte* observation, Workspace& workspace) {
  const bool slid =
      each_piece(observation, workspace, [&](size_t offset, const Byte* pieces, size_t size) {
        if (!matches(1, offset, pieces, size)) return false;
        return copy_value(next_frame() + offset, pieces + (shape_.count - 1) * size, size), true;
      });
  const size_t added = slid ? 1 : shape_.count;
  if (!slid && track.starts.empty()) {
    track.starts.resize(number);
    std::iota(track.starts.begin(), track.starts.end(), 0u);
  }
  if (!track.starts.empty()) {
    track.starts.push_back(track.starts.back() + static_cast<uint32_t>(added));
  }
  slid ? push(track, style, workspace) : push_all(track, style, observation, workspace);
  return slid;
}

}  // namespace fastframes
