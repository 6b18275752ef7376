#pragma once

#include <stdexcept>

#include "codec/packed_track.hpp"
#include "replay/store/columns.hpp"
#include "support/pages.hpp"

namespace fastframes {

// Everything about a transition but its frames. Its columns come right after it, so that sampling
// finds all of it in one place.
struct Row {
  static constexpr Byte kTerminated = 1, kTruncated = 2, kFollows = 4;
  // The environment gave a discount other than 1, which Rows keeps apart since few ever do.
  static constexpr Byte kDiscounted = 8;
  // No observation was recorded after its action, so `next_obs` only repeats `obs`.
  static constexpr Byte kNoNextObs = 16;
  // It does not follow because steps before it were left out of a subset, or lost with a packet.
  static constexpr Byte kAfterGap = 32, kAllFlags = 63;

  uint32_t chunk;
  uint32_t to_next;      // the distance in ids to the stream's next step, or 0
  uint32_t to_previous;  // likewise, though that step may have left
  std::uint16_t step;    // `obs` is this observation of the chunk, and `next_obs` the one after
  Byte flags;
  Byte jumpiness;  // see Rows::has_shared_stream

  bool ended() const { return flags & (kTerminated | kTruncated); }
  bool follows() const { return flags & kFollows; }
  // Whether a target would need the observation that it lacks.
  bool is_open_end() const { return (flags & (kNoNextObs | kTerminated)) == kNoNextObs; }
  void set(Byte flag, bool value) {
    flags = static_cast<Byte>(value ? flags | flag : flags & ~flag);
  }
  const Byte* payload() const { return reinterpret_cast<const Byte*>(this + 1); }
  Byte* payload() { return reinterpret_cast<Byte*>(this + 1); }
};

// How far a walk along a stream may go.
enum class Within { kEpisode, kStream };

// The rows held, by id. A copy shares their memory. Not thread safe.
class Rows {
 public:
  // If it `shares_columns`, a row's payload only points to those of another store's row.
  explicit Rows(Columns columns, bool shares_columns = false)
      : columns_(std::move(columns)),
        shares_columns_(shares_columns),
        pages_(padded(shares_columns ? sizeof(Byte*) : columns_.stored_bytes()), size_t{32} << 10),
        discounts_(sizeof(float), 16384) {}

  Id first() const { return first_; }
  Id end() const { return end_; }
  size_t size() const { return static_cast<size_t>(end_ - first_); }
  bool holds(Id id) const { return first_ <= id && id < end_; }
  const Columns& columns() const { return columns_; }
  size_t nbytes_each() const { return padded(columns_.nbytes()); }  // wherever they lie

  const Row& operator[](Id id) const { return *reinterpret_cast<const Row*>(pages_[id]); }
  Row& operator[](Id id) { return *reinterpret_cast<Row*>(pages_[id]); }

  // The stored bytes of a row's columns.
  const Byte* stored(const Row& row) const {
    return shares_columns_ ? load<const Byte*>(row.payload()) : row.payload();
  }
  const Byte* stored(Id id) const { return stored((*this)[id]); }

  // Of a dataset. `keep` holds on to what its rows point to, and makes it read-only.
  bool shares_columns() const { return shares_columns_; }
  bool is_subset() const { return is_subset_; }  // whether it may have any of a chunk's steps
  void keep(const std::shared_ptr<const void>& owner) {
    if (!kept_) kept_ = std::make_shared<HeldBytes>();
    kept_->keep(owner);
  }
  void borrow_from(const Rows& lender, size_t count) {
    keep(lender.kept_);
    is_subset_ |= lender.is_subset_ || count != lender.size();
  }
  void share_columns(Id id, const Rows& lender, Id theirs) {
    store((*this)[id].payload(), lender.stored(theirs));
    if (!lender.shares_columns_) keep(lender.pages_.owner(theirs));
  }
  void require_writable() const {
    if (kept_) throw std::invalid_argument("a dataset is read-only");
  }

  float discount(Id id) const {
    return (*this)[id].flags & Row::kDiscounted ? load<float>(discounts_[id]) : 1;
  }
  // Of a staged row, whose other flags are set.
  void set_discount(Id id, float discount) {
    (*this)[id].set(Row::kDiscounted, discount != 1);
    if (discount == 1) return;
    discounts_.cover(first_, id + 1);
    store(discounts_[id], discount);
  }

  // The neighbouring step, or kNoId.
  Id next(Id id, Within within) const {
    const Id next = id + (*this)[id].to_next;
    const bool held = next != id && next < end_;  // A copy sees links to rows added after it.
    return held && (within == Within::kStream || (*this)[next].follows()) ? next : kNoId;
  }
  Id previous(Id id, Within within) const {
    const Row& row = (*this)[id];
    const Id previous = id - row.to_previous;
    const bool held = previous != id && previous >= first_;
    return held && (within == Within::kStream || row.follows()) ? previous : kNoId;
  }

  // The step at which a return from `id` can go on, or kNoId.
  Id next_in_return(Id id) const {
    const Id further = next(id, Within::kEpisode);
    return further != kNoId && has_had_open_end_ && (*this)[further].is_open_end() ? kNoId
                                                                                   : further;
  }

  bool has_had_open_end() const { return has_had_open_end_; }

  // Whether some stream has a stretch in which most steps jump: they neither follow the step before
  // nor come after an end. Each row has a running score of that, so that asking takes no time. The
  // last row that was too jumpy is looked at again, since flags can change and rows can leave.
  bool has_shared_stream() const {
    int score = 0;
    Id id = last_jumpy_;
    for (int steps = 0; holds(id) && score < kTooJumpy && steps < kLongestWalk; ++steps) {
      const Id before = previous(id, Within::kStream);
      if (before != kNoId) score += jump((*this)[before], (*this)[id]);
      id = before;
    }
    return score >= kTooJumpy;
  }

  // Makes room for a row past the end. It counts once `commit` reaches it.
  Row& stage(Id id) { return pages_.cover(first_, id + 1), (*this)[id]; }
  // Takes in the next staged row, and links the step before it to it.
  void commit() noexcept {
    const Id id = end_++;
    Row& row = (*this)[id];
    note_flags(row);
    row.jumpiness = 0;
    if (row.to_previous == 0) return;
    Row& before = (*this)[id - row.to_previous];
    before.to_next = row.to_previous;
    row.jumpiness =
        static_cast<Byte>(std::clamp(before.jumpiness + jump(before, row), 0, kTooJumpy));
    if (row.jumpiness == kTooJumpy) last_jumpy_ = id;
  }
  // Call after changing a row's flags.
  void note_flags(const Row& row) noexcept { has_had_open_end_ |= row.is_open_end(); }
  void pop() noexcept {
    pages_.drop_before(++first_);
    discounts_.drop_before(first_);
  }
  void restart_at(Id id) noexcept {
    pages_.clear();
    discounts_.clear();
    first_ = end_ = id;
  }
  void unshare(Id id) { pages_.unshare(id); }

 private:
  static constexpr int kTooJumpy = 16, kLongestWalk = 256;

  static int jump(const Row& before, const Row& row) {
    return row.follows() ? -2 : before.ended() || row.flags & Row::kAfterGap ? 0 : 1;
  }

  static size_t padded(size_t payload) { return sizeof(Row) + (payload + 3) / 4 * 4; }

  Columns columns_;
  bool shares_columns_;
  bool is_subset_ = false;
  std::shared_ptr<HeldBytes> kept_;
  Pages pages_, discounts_;
  Id first_ = 0;
  Id end_ = 0;
  Id last_jumpy_ = kNoId;
  bool has_had_open_end_ = false;
};

}  // namespace fastframes
