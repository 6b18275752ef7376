#pragma once

#include <list>
#include <map>
#include <vector>

#include "support/bytes.hpp"

namespace fastframes {

// What a buffer knows of one writer whose packets it has taken.
struct Sender {
  // With more runs than this, the packets missing between the oldest two are given up as lost.
  static constexpr size_t kMaxRuns = 1024;
  static constexpr uint64_t kMaxNumber = uint64_t{1} << 62;

  struct Run {
    uint64_t first, end;
  };

  uint64_t identity = 0;
  uint64_t last_number = 0;  // of the packet that came last
  Id unbroken_from = 0;      // from this id on, its packets came in order and none is missing
  Id end = 0;                // the id after its last step
  std::vector<Run> taken{};  // packet numbers, ascending, with gaps between the runs

  bool has_taken(uint64_t number) const;
  // Notes a packet that it has not taken, whose steps get the ids from `first` on.
  void take(uint64_t number, Id first, size_t steps);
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

  // Makes it the most recent, in place of any with its identity.
  void put(Entry& entry) noexcept;
  void forget_before(Id first_held) noexcept;
  void clear() noexcept { list_.clear(), index_.clear(); }

 private:
  List list_;
  Index index_;
};

}  // namespace fastframes
