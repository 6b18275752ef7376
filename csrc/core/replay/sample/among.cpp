#include "replay/sample/among.hpp"

#include <algorithm>
#include <string>

namespace fastframes {
namespace {

double weight_of(const Rows& rows, const Chances& chances, Id id) {
  if (chances.needs_next_obs && rows.has_had_open_end() && rows[id].is_open_end()) return 0;
  return chances.weights ? (*chances.weights)[id] : 1;
}

[[noreturn]] void refuse(const Chances& chances) {
  std::string reasons = chances.are_priorities ? " or has priority zero" : "";
  if (chances.needs_next_obs) reasons += " or lacks a next_obs";
  if (chances.length != 0) {
    reasons += " or starts no sequence of " + std::to_string(chances.length) + " steps";
  }
  throw std::invalid_argument("nothing can be drawn: each id in among has left the buffer" +
                              reasons);
}

// Proposes ids, and keeps those that may be drawn. That costs nothing for each id in `among`, and
// leaves their chances in proportion. It gives up once it has cost as much as weighing them all.
void draw_by_rejection(const Rows& rows, std::span<const Id> among, const Chances& chances,
                       Random& random, size_t count, std::vector<Id>& ids) {
  std::vector<Id> proposed;
  const size_t budget = chances.are_priorities ? among.size() / 16 : among.size();
  for (size_t spent = 0; ids.size() < count && spent < budget; spent += proposed.size()) {
    proposed.resize(count - ids.size());
    if (chances.are_priorities) {
      chances.weights->draw(random, proposed);
    } else {
      for (Id& id : proposed) id = among[random.below(among.size())];
    }
    for (const Id id : proposed) {
      if (chances.are_priorities && !std::binary_search(among.begin(), among.end(), id)) continue;
      if (weight_of(rows, chances, id) > 0) ids.push_back(id);
    }
  }
}

}  // namespace

std::vector<Id> draw_among(const Rows& rows, std::span<const Id> among, const Chances& chances,
                           Random& random, size_t count) {
  among = {std::lower_bound(among.begin(), among.end(), rows.first()),
           std::lower_bound(among.begin(), among.end(), rows.end())};
  std::vector<Id> ids;
  ids.reserve(count);
  draw_by_rejection(rows, among, chances, random, count, ids);
  if (ids.size() == count) return ids;

  std::vector<double> sums;
  sums.reserve(among.size());
  double total = 0;
  for (const Id id : among) sums.push_back(total += weight_of(rows, chances, id));
  if (total == 0) refuse(chances);
  // Rounding can carry a point up to the total, so none looks past the last id with a weight.
  const auto last = std::lower_bound(sums.begin(), sums.end(), total);
  while (ids.size() < count) {
    const auto found = std::upper_bound(sums.begin(), last, random.fraction() * total);
    ids.push_back(among[static_cast<size_t>(found - sums.begin())]);
  }
  return ids;
}

}  // namespace fastframes
