#pragma once

#include "codec/transformer.hpp"
#include "codec/video_planes.hpp"
#include "records/predicted.hpp"

namespace fastframes {

// An observation of a track, and where it goes.
struct Target {
  size_t observation;
  Byte* to;
  Window window{};  // if it has a transform
};

// Gives observations the form in which they leave. It says which frames are to be decoded, and
// takes them whole or in strips. Most go straight into their targets, as they are or through the
// `Transformer`. The others are *staged*, a few at a time so that they stay in the cache, and then
// interleaved or widened to floats. A video's planes become RGB on the way. It owns only working
// memory.
class OutputStage final : public StripSink {
 public:
  // Bypassing the cache suits more output than it could keep anyway.
  explicit OutputStage(bool bypass_cache)
      : bypass_cache_(bypass_cache), transformer_(bypass_cache) {}
  ~OutputStage() {
    if (bypass_cache_) kernels().fence();
  }

  // Lists the writes for the first targets, which ascend, and returns for how many. Without
  // `widens`, a narrowed track gives the bytes that it stores.
  size_t begin(const TrackView& track, std::span<const Target> targets, const Transform* transform,
               bool widens, std::vector<ReadPlan::Write>& writes);
  // Does all the writes of one frame. See `with_margins`.
  void put_frame(const Byte* frame, bool has_margins, Writes writes) {
    if (is_video(video_)) return put_video_frame(frame, writes);
    if (transforms_frames()) return transformer_.put_frame(frame, writes, has_margins);
    for (const ReadPlan::Write& write : writes) emit(write.to, frame, frame_size_, streams());
  }
  // Between these two, it takes the strips of one chain.
  void begin_strips(const Picture& picture, Writes writes);
  void finish_strips();
  // Call when all writes are done.
  void finish(const TrackView& track);

 private:
  struct Staged {
    const Byte* frames;  // one after the other
    Target target;
  };

  static void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
    size < 1024 ? copy_value(to, from, size) : kernels().emit(to, from, size, bypass_cache);
  }

  bool needs(const Picture::Strip& strip) const override;
  void take(size_t frame, const Byte* planes, const Picture::Strip& strip) override;

  size_t stage(const TrackView& track, std::span<const Target> targets,
               std::vector<ReadPlan::Write>& writes);
  void put_video_frame(const Byte* frame, Writes writes);
  void put_video(const VideoStrip& strip, Writes writes);
  // Some pairs of rows of a video's frame, as a strip of RGB.
  Picture::Strip rgb_strip(size_t first_pair, size_t pairs) const {
    const size_t pixels = 2 * pairs * shape_.width;
    return {6 * first_pair * shape_.width, {pixels, 3, 1, plane_room(pixels), false}};
  }
  void put_strip(const Byte* planes, const Picture::Strip& strip, Writes writes);
  bool streams() const { return bypass_cache_ && staged_.empty(); }
  bool transforms_frames() const { return transforms_ && staged_.empty(); }

  bool bypass_cache_;
  bool widens_ = false, transforms_ = false;
  size_t frame_size_ = 0;
  Narrowing video_ = Narrowing::kNone;  // unless RGB is to be made
  VideoShape shape_;
  Transformer transformer_;
  std::vector<Staged> staged_;
  std::vector<const Byte*> window_;
  ByteVector frames_memory_, stack_memory_, rgb_memory_;

  // Of the chain whose strips it takes.
  Writes chain_;
  std::vector<Writes> by_frame_;
  Byte* whole_frames_ = nullptr;  // where they are put together, if strips will not do
};

}  // namespace fastframes
