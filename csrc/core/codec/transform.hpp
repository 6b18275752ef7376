#pragma once

#include <optional>
#include <vector>

#include "kernels/pixels.hpp"

namespace fastframes {

// Where a window's first pixel lies in its image. Outside, the edge is repeated.
struct Window {
  std::int32_t top = 0, left = 0;
};

// The form in which one field's images leave the decoder. It is a value, and never changes.
class Transform {
 public:
  // The field as an array of the shape (images, height, width, channels), and its type.
  struct Source {
    size_t images, height, width, channels;
    size_t item_size;
    char kind;  // as in NumPy: b, i, u or f. Or B for bfloat16.
    bool is_swapped = false;
  };
  struct Form {
    size_t height, width;
    size_t shift = 0;
    bool is_random = false;
    bool channels_first = false;
    std::optional<Float> type{};
    // As many of both. Counted through all images, each `channel_step` channels take the next.
    std::vector<float> means{0}, deviations{1};
    size_t channel_step = 1;
  };

  Transform(const Source& source, const Form& form);  // Throws std::invalid_argument.

  const Source& source() const { return source_; }
  const Form& form() const { return form_; }
  size_t input_size() const {
    return planes() * source_.height * source_.width * source_.item_size;
  }
  size_t output_size() const { return planes() * form_.height * form_.width * output_item_size(); }
  size_t output_item_size() const;
  // Whether each channel leaves as an image of its own. If not, pixels stay whole.
  bool is_planar() const { return form_.channels_first || source_.channels == 1; }
  // Whether an observation of zeros becomes zeros.
  bool keeps_zeros() const;

  // Images of one size get the same window from one seed, or the nearest that their forms allow.
  Window window(uint64_t seed) const;

  // For an image of the output, but for the `from` and `scale` that its frames have.
  Conversion conversion(size_t image) const;
  // The type that the kernels can read its values as. If there is none, use `to_float32`.
  std::optional<Input> input() const;
  void to_float32(const Byte* from, size_t count, Byte* to) const;

 private:
  size_t planes() const { return source_.images * source_.channels; }

  Source source_;
  Form form_;
  size_t period_ = kValuesAtOnce;
  std::vector<float> means_, deviations_;  // laid out for `Conversion`
};

}  // namespace fastframes
