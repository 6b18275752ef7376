#include "replay/senders.hpp"

#include <algorithm>

namespace fastframes {
namespace {

// The first run that ends after `number`.
template <class Runs>
auto run_reaching(Runs& runs, uint64_t number) {
  return std::partition_point(runs.begin(), runs.end(),
                              [&](const Sender::Run& run) { return run.end <= number; });
}

}  // namespace

bool Sender::has_taken(uint64_t number) const {
  const auto run = run_reaching(taken, number);
  return run != taken.end() && run->first <= number;
}

void Sender::take(uint64_t number, Id first, size_t steps) {
  if (taken.empty() || number != last_number + 1) unbroken_from = first;
  last_number = number;
  end = first + static_cast<Id>(steps);

  const auto join_next = [&](auto run) { run->end = run[1].end, taken.erase(run + 1); };
  const auto run = taken.insert(run_reaching(taken, number), {number, number + 1});
  const auto at = run - taken.begin();
  if (run + 1 != taken.end() && run[1].first == number + 1) join_next(run);
  if (at != 0 && taken.begin()[at - 1].end == number) join_next(taken.begin() + at - 1);
  if (taken.size() > kMaxRuns) join_next(taken.begin());
}

Senders::Entry::Entry(Sender sender) {
  list_.push_back(std::move(sender));
  index_.emplace(list_.front().identity, list_.begin());
}

const Sender* Senders::find(uint64_t identity) const {
  const auto found = index_.find(identity);
  return found == index_.end() ? nullptr : &*found->second;
}

void Senders::put(Entry& entry) noexcept {
  if (const auto old = index_.find(entry.list_.front().identity); old != index_.end()) {
    list_.erase(old->second);
    index_.erase(old);
  }
  list_.splice(list_.end(), entry.list_);
  index_.merge(entry.index_);
}

void Senders::forget_before(Id first_held) noexcept {
  for (; list_.size() > kAlwaysKept && list_.front().end <= first_held; list_.pop_front()) {
    index_.erase(list_.front().identity);
  }
}

}  // namespace fastframes
