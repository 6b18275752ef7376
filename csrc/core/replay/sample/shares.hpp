// Dealing the rows of a batch to several sources.
#pragma once

#include <span>
#include <vector>

#include "support/random.hpp"

namespace fastframes {

// For each source, its rows of a batch of `count`, ascending. A source gets its share, rounded up
// or down at random so that the mean is right. Its rows are spread evenly, so that any slice of the
// batch has about the same shares. The weights are finite, not negative and not all zero.
std::vector<std::vector<size_t>> deal_rows(std::span<const double> weights, size_t count,
                                           Random& random);

}  // namespace fastframes
