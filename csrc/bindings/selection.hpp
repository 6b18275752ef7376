#pragma once

#include "transforms.hpp"

namespace fastframes {

// Which of a buffer's returned slots a read fills, and in which form. It is made from a `Layout` of
// fastframes/_replay/reading/selection.py.
struct Selection {
  static constexpr int kLeftOut = -1, kAsDrawn = 0;

  struct Transformed {
    Slot slot;
    const Transform* transform;
  };

  explicit Selection(py::handle layout)
      : has_only_last_next_obs(layout.attr("has_only_last_next_obs").cast<bool>()),
        has_source(layout.attr("has_source").cast<bool>()) {
    for (const py::handle list : layout.attr("offsets")) {
      offsets.emplace_back();
      for (const py::handle offset : list) offsets.back().push_back(offset.cast<Id>());
    }
    for (const py::handle group : layout.attr("groups")) {
      groups.push_back(group.cast<int>());
      if (groups.back() < kLeftOut || groups.back() > static_cast<int>(offsets.size())) {
        throw py::value_error("a selection names a group that it does not have");
      }
    }
    if (py::len(layout.attr("recipes")) != 0) take_transforms(layout);
  }

  bool has_only_last_next_obs, has_source;
  std::vector<int> groups;  // for each slot. Group g above kAsDrawn is read at `offsets[g - 1]`.
  std::vector<std::vector<Id>> offsets;
  // Both are empty without transforms. The second is for each slot of obs, next_obs and columns.
  std::shared_ptr<const Transforms> transforms;
  std::vector<std::optional<Transformed>> transformed;

 private:
  void take_transforms(py::handle layout) {
    const auto made = std::make_shared<Transforms>();
    for (const py::handle recipe : layout.attr("recipes")) {
      made->is_random |= made->all.emplace_back(transform_of(recipe)).form().is_random;
    }
    const auto fields = layout.attr("fields").cast<size_t>();
    for (const py::handle entry : layout.attr("transformed")) {
      const size_t place = transformed.size();
      const Transform* transform = nullptr;
      if (auto& own = transformed.emplace_back(); !entry.is_none()) {
        transform = &made->all.at(entry[py::int_(1)].cast<size_t>());
        own.emplace(Transformed{Slot(entry[py::int_(0)], kMostBytes), transform});
        if (own->slot.field.size != transform->output_size()) {
          throw py::value_error("a transform does not suit its slot");
        }
      }
      (place < fields       ? made->obs
       : place < 2 * fields ? made->next_obs
                            : made->columns)
          .push_back(transform);
    }
    transforms = made;
  }

  static constexpr size_t kMostBytes = sizeof(float) * kMaxObservationBytes;
};

// The ids that a draw is kept to.
struct Among {
  explicit Among(py::handle ascending) : ids(copy_of<Id>(ascending, NPY_INT64)) {
    if (ids.size() > kMaxHeld || !std::is_sorted(ids.begin(), ids.end())) {
      throw py::value_error("these ids must ascend");
    }
  }

  std::vector<Id> ids;
};

}  // namespace fastframes
