#include "replay/sample/shares.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fastframes {

std::vector<std::vector<size_t>> deal_rows(std::span<const double> weights, size_t count,
                                           Random& random) {
  // The shares are laid end to end from a random point, and each takes the whole numbers in it.
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double start = random.fraction(), rows = static_cast<double>(count);
  std::vector<std::vector<size_t>> dealt(weights.size());
  double sum = 0;
  for (size_t source = 0, taken = 0; source < weights.size(); ++source) {
    sum += weights[source];
    const size_t end =
        sum == total ? count : std::min(static_cast<size_t>(sum / total * rows + start), count);
    dealt[source].resize(end - std::exchange(taken, end));
  }

  // Each row would like the middle of its part of the batch. A counting sort settles the ties.
  std::vector<size_t> before(count + 1);
  for (std::vector<size_t>& places : dealt) {
    const double step = rows / static_cast<double>(std::max<size_t>(places.size(), 1));
    for (size_t i = 0; i < places.size(); ++i) {
      places[i] = std::min(static_cast<size_t>((static_cast<double>(i) + 0.5) * step), count - 1);
      ++before[places[i] + 1];
    }
  }
  std::partial_sum(before.begin(), before.end(), before.begin());
  for (std::vector<size_t>& places : dealt) {
    for (size_t& place : places) place = before[place]++;
  }
  return dealt;
}

}  // namespace fastframes
