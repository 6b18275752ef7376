#pragma once

#include "codec/read_plan.hpp"
#include "records/picture.hpp"

namespace fastframes {

// Applies a `Transform` to pixels while they are in the cache. A few rows at a time, it cuts the
// window into working memory, and converts that on its way to the output. It serves one thread.
class Transformer {
 public:
  explicit Transformer(bool bypass_cache) : bypass_cache_(bypass_cache) {}

  // Returns whether this track's frames can be put one by one. If not, as where a stack's pixels
  // are to stay interleaved, put each whole observation as if it were a frame.
  bool begin(const Transform& transform, const TrackForm& track);
  // Here and in `put_strip`, the writes are all of one frame.
  void put_frame(const Byte* frame, Writes writes);

  // Whether a predicted frame can be put strip by strip.
  bool takes_strips_of(const Picture& picture) const;
  // Whether any window has a pixel of it.
  bool needs(const Picture::Strip& strip, Writes writes) const;
  // Whole rows are cut, so this many bytes before and after the planes must be readable.
  size_t margin() const { return width_ * pixel_size() + kPadding; }
  void put_strip(const Byte* planes, const Picture::Strip& strip, Writes writes);

 private:
  // Pixels of a frame, counted through all its images.
  struct Run {
    size_t first, count;
  };
  // The bytes of a run that go to one image of the output. With the colour transform, `added` has
  // those of green.
  struct Plane {
    const Byte *bytes, *added;
  };

  size_t pixel_size() const { return channels_ * item_size_; }
  bool separates() const { return transform_->is_planar() && channels_ > 1; }
  bool are_planes(size_t channels, bool side_by_side) const;
  Run run_of(const Picture::Strip& strip, size_t channel) const;
  bool needs(Run run, Writes writes) const;
  void put_pixels(const Byte* pixels, Run run, Writes writes);
  void put_plane(Plane plane, size_t channel, Run run, Writes writes);
  void put_rows(Plane plane, Run run, size_t image, const ReadPlan::Write& write);
  void put_values(const Byte* values, size_t first, size_t count, size_t image, Byte* observation);

  const bool bypass_cache_;
  const Transform* transform_ = nullptr;
  size_t height_ = 0, width_ = 0;  // of the stored images
  // A frame has this many images, whose pixels have this many values of this size.
  size_t images_ = 0, channels_ = 0, item_size_ = 0;
  size_t images_per_slot_ = 0;  // of the output, from one frame of a stack to the next
  std::optional<Float> type_;
  std::optional<Input> input_;
  Scale scale_{};
  ByteVector pixels_memory_, planes_memory_, rows_memory_, floats_memory_;
};

}  // namespace fastframes
