#pragma once

#include <vector>

#include "support/random.hpp"

namespace fastframes {

// Each stream's last step, by the stream's name. Not thread safe.
//
// There may be a stream for every row, so this is a hash table of five bytes an entry: a few bits
// of the name's hash, and the low half of the step's id. The name itself is in the step's chunk,
// and `name_of(id)` fetches it. `first` is the oldest id held, which completes the others.
class StreamTable {
 public:
  // About what an entry takes, with its share of the empty ones.
  static constexpr size_t kEntryBytes = 8;

  size_t size() const { return size_; }

  // Returns kNoId for a stream that has no step.
  template <class NameOf>
  Id find(Id name, Id first, NameOf name_of) const {
    const size_t at =
        search(name, [&](uint32_t low) { return name_of(whole(low, first)) == name; });
    return at == kNowhere ? kNoId : whole(ids_[at], first);
  }

  // Makes `id` the stream's last step, and returns the one that was.
  template <class NameOf>
  Id exchange(Id name, Id id, Id first, NameOf name_of) {
    const size_t at =
        search(name, [&](uint32_t low) { return name_of(whole(low, first)) == name; });
    if (at != kNowhere) return whole(std::exchange(ids_[at], static_cast<uint32_t>(id)), first);
    if (8 * (used_ + 1) > 7 * tags_.size()) {
      StreamTable larger;
      larger.tags_.resize(size_ + 3 * size_ / 4 + 16);
      larger.ids_.resize(larger.tags_.size());
      for (size_t i = 0; i < tags_.size(); ++i) {
        if (tags_[i] > kErased) larger.insert(name_of(whole(ids_[i], first)), ids_[i]);
      }
      *this = std::move(larger);
    }
    insert(name, static_cast<uint32_t>(id));
    return kNoId;
  }

  // Puts `other` in the place of the stream's last step, which must be `id`. kNoId ends the stream.
  void replace(Id name, Id id, Id other) noexcept {
    const size_t at = search(name, [&](uint32_t low) { return low == static_cast<uint32_t>(id); });
    ids_[at] = static_cast<uint32_t>(other);
    if (other != kNoId) return;
    tags_[at] = kErased;
    --size_;
  }

 private:
  static constexpr Byte kEmpty = 0, kErased = 1;
  static constexpr size_t kNowhere = ~size_t{0};

  static Id whole(uint32_t low, Id first) { return first + (low - static_cast<uint32_t>(first)); }

  // Where to look first, and the tag. The address is mixed in so that no file can make names clash.
  std::pair<size_t, Byte> hash(Id name) const {
    const uint64_t salt = reinterpret_cast<std::uintptr_t>(tags_.data());
    const uint64_t bits = Random{static_cast<uint64_t>(name) ^ salt << 16}.next();
    return {(bits >> 8) % tags_.size(), std::max<Byte>(static_cast<Byte>(bits), kErased + 1)};
  }
  size_t after(size_t at) const { return at + 1 == tags_.size() ? 0 : at + 1; }

  template <class Matches>
  size_t search(Id name, Matches matches) const {
    if (size_ == 0) return kNowhere;
    for (auto [at, tag] = hash(name); tags_[at] != kEmpty; at = after(at)) {
      if (tags_[at] == tag && matches(ids_[at])) return at;
    }
    return kNowhere;
  }

  void insert(Id name, uint32_t low) {
    auto [at, tag] = hash(name);
    while (tags_[at] > kErased) at = after(at);
    used_ += tags_[at] == kEmpty;
    ++size_;
    tags_[at] = tag;
    ids_[at] = low;
  }

  std::vector<Byte> tags_;
  std::vector<uint32_t> ids_;
  size_t size_ = 0;
  size_t used_ = 0;  // with the erased ones
};

}  // namespace fastframes
