#include "replay/sample/walks.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace fastframes {

void require_own_streams(const Rows& rows) {
  if (!rows.has_shared_stream()) return;
  throw std::invalid_argument(
      "returns, offsets and sequences need steps that follow each other, but in this buffer step "
      "after step has an obs that is not the next_obs before it, with no end flag between. Give "
      "each environment its own stream= when you add, and check that obs moves on to next_obs. "
      "Single steps can still be read, with n_step=1");
}

Id end_of_return(const Rows& rows, Id id, size_t n_step, SignalWatch& signals) {
  for (Id next; --n_step != 0 && (next = rows.next_in_return(id)) != kNoId; id = next) {
    signals.check_now_and_then();
  }
  return id;
}

Id end_of_sequence(const Rows& rows, Id id, size_t length, Within within) {
  for (Id next; --length != 0 && (next = rows.next(id, within)) != kNoId;) id = next;
  return id;
}

std::vector<uint32_t> reach_of_rows(const Rows& rows, Within within, Id end) {
  end = std::clamp(end, rows.first(), rows.end());
  std::vector<uint32_t> reach(static_cast<size_t>(end - rows.first()));
  for (size_t i = reach.size(); i-- != 0;) {
    const Id next = rows.next(rows.first() + static_cast<Id>(i), within);
    reach[i] =
        next == kNoId || next >= end ? 1 : reach[static_cast<size_t>(next - rows.first())] + 1;
  }
  return reach;
}

std::vector<Id> sequence_starts(const Rows& rows, size_t length, Boundary boundary, Id end) {
  if (length > 1) require_own_streams(rows);
  const size_t least = boundary == Boundary::kPad ? 1 : length;
  const std::vector<uint32_t> reach = reach_of_rows(rows, within_of(boundary), end);
  std::vector<Id> starts;
  for (size_t i = 0; i < reach.size(); ++i) {
    if (reach[i] >= least) starts.push_back(rows.first() + static_cast<Id>(i));
  }
  return starts;
}

// With many streams each step is a cache miss, so several walks go side by side.
std::vector<Id> sequences_from(const Rows& rows, std::span<const Id> starts, size_t length,
                               Within within) {
  constexpr size_t kAtOnce = 16;
  std::vector<Id> ids(starts.size() * length);
  for (size_t first = 0; first < starts.size(); first += kAtOnce) {
    const size_t end = std::min(first + kAtOnce, starts.size());
    for (size_t i = first; i < end; ++i) ids[i * length] = starts[i];
    for (size_t step = 1; step < length; ++step) {
      for (size_t i = first; i < end; ++i) {
        const Id before = ids[i * length + step - 1];
        ids[i * length + step] = before == kNoId ? kNoId : rows.next(before, within);
      }
    }
  }
  return ids;
}

std::vector<Shift> shifted_from(const Rows& rows, std::span<const Id> ids,
                                std::span<const Id> offsets, SignalWatch signals) {
  if (offsets.size() != 1 || offsets[0] != 0) require_own_streams(rows);
  std::vector<size_t> ascending(offsets.size());
  std::iota(ascending.begin(), ascending.end(), size_t{0});
  std::sort(ascending.begin(), ascending.end(),
            [&](size_t a, size_t b) { return offsets[a] < offsets[b]; });
  const auto ahead =
      std::find_if(ascending.begin(), ascending.end(), [&](size_t k) { return offsets[k] >= 0; });

  std::vector<Shift> shifted(ids.size() * offsets.size());
  // Visits the offsets from `order` to `end`, which lead ever further from the step `ids[i]`.
  const auto walk = [&](size_t i, auto order, auto end, Id direction) {
    Id id = ids[i], offset = 0;
    for (; order != end; ++order) {
      for (; offset != offsets[*order]; offset += direction) {
        const Id further =
            direction > 0 ? rows.next(id, Within::kEpisode) : rows.previous(id, Within::kEpisode);
        if (further == kNoId) break;
        id = further;
        signals.check_now_and_then();
      }
      shifted[i * offsets.size() + *order] = {id, offsets[*order] - offset};
    }
  };
  for (const Id id : ids) prefetch(&rows[id]);
  for (size_t i = 0; i < ids.size(); ++i) {
    walk(i, ahead, ascending.end(), 1);
    walk(i, std::make_reverse_iterator(ahead), ascending.rend(), -1);
  }
  return shifted;
}

}  // namespace fastframes
