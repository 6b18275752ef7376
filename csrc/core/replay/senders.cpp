#include "replay/senders.hpp"

namespace fastframes {

bool Sender::has_taken(uint64_t number) const {
  const auto after = taken.upper_bound(number);
  return after != taken.begin() && number < std::prev(after)->second;
}

Id Sender::unbroken_from_with(uint64_t number, Id first) const {
  return taken.empty() || number != last_number + 1 ? first : unbroken_from;
}

void Sender::take(Sender& packet) noexcept {
  const uint64_t number = packet.last_number;
  unbroken_from = unbroken_from_with(number, packet.unbroken_from);
  last_number = number;
  end = packet.end;

  const auto join_next = [&](auto run) {
    const auto next = std::next(run);
    if (next == taken.end() || next->first != run->second) return;
    run->second = next->second;
    taken.erase(next);
  };
  const auto run = taken.insert(packet.taken.extract(number)).position;
  join_next(run);
  if (run != taken.begin()) join_next(std::prev(run));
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
    old->second->take(entry.list_.front());
    return list_.splice(list_.end(), list_, old->second);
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
