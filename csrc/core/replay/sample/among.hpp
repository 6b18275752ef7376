// Draws from some of a buffer's ids.
#pragma once

#include "replay/sample/sum_tree.hpp"
#include "replay/store/rows.hpp"

namespace fastframes {

// What a draw from all rows would go by.
struct Chances {
  const SumTree* weights;  // null if all are 1
  bool are_priorities;     // If not, each weight is 0 or 1.
  bool needs_next_obs;     // whether open ends weigh nothing
  size_t length = 0;       // of the sequences that the rows with a weight start, if they do
};

// `among` ascends. Those of it that are not held are passed over. Throws std::invalid_argument if
// none can be drawn.
std::vector<Id> draw_among(const Rows& rows, std::span<const Id> among, const Chances& chances,
                           Random& random, size_t count);

}  // namespace fastframes
