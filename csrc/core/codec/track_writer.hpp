#pragma once

#include "codec/frame_encoder.hpp"
#include "codec/track_reader.hpp"

namespace fastframes {

// Adds observations to a track, sharing the frames that they have in common. It holds the track's
// last observation decoded, and `resume` can rebuild that from the track. Not thread safe. After
// an exception, truncate the track and discard the writer.
class TrackWriter {
 public:
  // What the writers of one thread share.
  struct Workspace {
    FrameEncoder encoder;
    TrackReader reader{};
    ByteVector frames{};
  };

  static size_t nbytes(const TrackForm& track) {
    return (track.shape.count + 1) * track.frame_size();
  }

  // Observations are dense, in C order, and narrowed if the track is.
  void begin(Track& empty, const TrackStyle& style, const Byte* observation, Workspace& workspace);
  void resume(const TrackView& track, size_t last_observation, Workspace& workspace);
  bool ends_with(const Byte* observation, Workspace& workspace) const;
  const Byte* last_frame() const { return ring_.data() + place(shape_.count - 1); }

  // Adds observation `number`. Returns whether it was the last one moved on by a frame.
  bool append(Track& track, const TrackStyle& style, size_t number, const Byte* observation,
              Workspace& workspace);

 private:
  size_t frame_size() const { return shape_.outer * shape_.inner; }
  size_t place(size_t frame) const { return (oldest_ + frame) % (shape_.count + 1) * frame_size(); }
  void reshape(StackShape shape);
  const Byte* frames_of(const Byte* observation, Workspace& workspace) const;
  Byte* next_frame() { return ring_.data() + place(shape_.count); }
  bool matches(size_t first, size_t offset, const Byte* pieces, size_t size) const;
  template <class Visit>
  bool each_piece(const Byte* observation, Workspace& workspace, Visit visit) const;
  void push(Track& track, const TrackStyle& style, Workspace& workspace);
  void push_all(Track& track, const TrackStyle& style, const Byte* observation,
                Workspace& workspace);

  StackShape shape_{};
  ByteVector ring_;  // the last observation's frames, and room for the next
  size_t oldest_ = 0;
};

}  // namespace fastframes
