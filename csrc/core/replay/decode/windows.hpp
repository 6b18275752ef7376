#pragma once

#include "replay/store/config.hpp"
#include "support/random.hpp"

namespace fastframes {

// Which transform and which window each image of a read has. A window follows from the read's seed
// and the batch's row alone, so all that a row holds shares it, in whatever order it is decoded.
class Windows {
 public:
  // The arrays have `per_row` entries for each row, and `next_obs` one for each `steps` of those.
  Windows(const Request& request, size_t per_row, size_t steps)
      : transforms_(request.transforms.get()), seed_(request.window_seed) {
    if (!transforms_) return;
    per_row_[0] = per_row;
    per_row_[1] = per_row / steps;
    // Columns go with `obs`. Without that they go with `next_obs`, as in a store of frames.
    has_two_sides_ = request.reads(&Outputs::obs);
  }

  const Transform* transform(size_t field, bool is_next) const {
    return transforms_ ? (is_next ? transforms_->next_obs : transforms_->obs)[field] : nullptr;
  }
  const Transform* column_transform(size_t column) const {
    return transforms_ ? transforms_->columns[column] : nullptr;
  }

  Window of(const Transform& transform, size_t entry, bool is_next) const {
    const uint64_t number = 2 * (entry / per_row_[is_next]) + (is_next && has_two_sides_);
    return transform.window(Random{seed_ + number}.next());
  }

 private:
  const Transforms* transforms_;
  uint64_t seed_;
  size_t per_row_[2] = {1, 1};
  bool has_two_sides_ = false;
};

}  // namespace fastframes
