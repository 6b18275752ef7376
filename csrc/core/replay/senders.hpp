#pragma once

#include <list>
#include <map>

#include "support/bytes.hpp"

namespace fastframes {

// What a buffer knows of one writer whose packets it has taken.
struct Sender {
  static constexpr uint64_t kMaxNumber = uint64_t{1} << 62;

  // Of a writer that has sent only this packet, whose steps get the ids from `first` on.
  static Sender of_packet(uint64_t identity, uint64_t number, Id first, size_t steps) {
    return {identity, number, first, first + static_cast<Id>(steps), {{number, number + 1}}};
  }

  uint64_t identity = 0;
  uint64_t last_number = 0;  // of the packet that came last
  Id unbroken_from = 0;      // from this id on, its packets came in order and none is missing
  Id end = 0;                // the id after its last step
  // Runs of packet numbers, with gaps between them: the first, and the one after the last.
  std::map<uint64_t, uint64_t> taken{};

  bool has_taken(uint64_t number) const;
  // What `unbroken_from` will be after this packet, whose steps get the ids from `first` on.
  Id unbroken_from_with(uint64_t number, Id first) const;
  // Notes a packet that it has not taken, given as `of_packet` makes it, and uses that up.
  void take(Sender& packet) noexcept;
};

// The writers that have a step in the buffer, and the most recent others. Not thread safe.
class Senders {
  using List = std::list<Sender>;
  using Index = std::map<uint64_t, List::iterator>;

 public:
  // No writer is forgotten while there are this few.
  static constexpr size_t kAlwaysKept = 4096;

  // A sender with the memory that taking it in needs.
  class Entry {
   public:
    explicit Entry(Sender sender);

   private:
    friend class Senders;
    List list_;
    Index index_;
  };

  const List& oldest_first() const { return list_; }
  const Sender* find(uint64_t identity) const;

  // Makes it the most recent. If its writer is known, it must be of one packet, which that takes.
  void put(Entry& entry) noexcept;
  void forget_before(Id first_held) noexcept;
  void clear() noexcept { list_.clear(), index_.clear(); }

 private:
  List list_;
  Index index_;
};

}  // namespace fastframes
