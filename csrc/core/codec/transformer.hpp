#pragma once

#include "codec/read_plan.hpp"
#include "records/picture.hpp"

namespace fastframes {

// Working memory around which the kernels of pixels may read.
inline Byte* with_margins(ByteVector& memory, size_t size, size_t margin = WindowRows::kMargin) {
  margin = (margin + 63) / 64 * 64;
  return memory.scratch(size + 2 * margin) + margin;
}

// Applies a `Transform` to pixels while they are in the cache. It works out which rows of which
// image of the output they make, and has a kernel put those. It serves one thread.
class Transformer {
 public:
  explicit Transformer(bool bypass_cache) : bypass_cache_(bypass_cache) {}

  // Returns whether this track's frames can be put one by one. If not, as where a stack's pixels
  // are to stay interleaved, put each whole observation as if it were a frame.
  bool begin(const Transform& transform, const TrackForm& track);
  // Here and in `put_strip`, the writes are all of one frame.
  void put_frame(const Byte* frame, Writes writes, bool has_margins = true);

  // Whether a predicted frame can be put strip by strip.
  bool takes_strips_of(const Picture& picture) const;
  // Whether any window has a pixel of it.
  bool needs(const Picture::Strip& strip, Writes writes) const;
  // A strip starts and ends within a row, so the planes need wider margins.
  size_t margin() const { return width_ * pixel_size() + WindowRows::kMargin; }
  void put_strip(const Byte* planes, const Picture::Strip& strip, Writes writes);

 private:
  // Pixels of a frame, counted through all its images.
  struct Run {
    size_t first, count;
  };
  // The bytes of a run, in a plane for each of some images of the output that follow each other.
  struct Planes {
    const Byte* bytes;
    size_t count = 1, step = 0;
    bool has_colour = false;  // whether green is to be added to red and blue
  };

  size_t pixel_size() const { return channels_ * item_size_; }
  bool separates() const { return transform_->is_planar() && channels_ > 1; }
  Run run_of(const Picture::Strip& strip) const {
    return {strip.start / pixel_size(), strip.shape.pixels};
  }
  bool needs(Run run, Writes writes) const;
  void put_pixels(const Byte* pixels, Run run, Writes writes);
  void put_planes(Planes planes, Run run, Writes writes);
  void put_rows(const Planes& planes, Run run, size_t image, const ReadPlan::Write& write);
  void put_values(const WindowRows& rows, size_t first, size_t count, size_t image, Byte* to);
  WindowRows spelled_out(const WindowRows& row, size_t size);

  const bool bypass_cache_;
  const Transform* transform_ = nullptr;
  size_t height_ = 0, width_ = 0;  // of the stored images
  // A frame has this many images, whose pixels have this many values of this size.
  size_t images_ = 0, channels_ = 0, item_size_ = 0;
  size_t images_per_slot_ = 0;  // of the output, from one frame of a stack to the next
  std::optional<Float> type_;
  std::optional<Input> input_;
  Scale scale_{};
  ByteVector pixels_memory_, planes_memory_, row_memory_, values_memory_, floats_memory_;
};

}  // namespace fastframes
