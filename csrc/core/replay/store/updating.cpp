#include "replay/store/updating.hpp"

namespace fastframes {

std::vector<Id> update_rows(Store& store, const Changes& changes) {
  Rows& rows = store.rows();
  const Config& config = store.config();
  rows.require_writable();
  const auto& [ids, columns, terminated, truncated] = changes;
  const bool has_flags = terminated.data || truncated.data;

  // All that can fail comes first. Flags are read once, since another thread may be writing them.
  struct Flags {
    bool terminated, truncated, joined;
  };
  std::vector<Flags> flags(has_flags ? ids.size() : 0);
  std::vector<Id> relinked;
  relinked.reserve(flags.size());
  ByteVector reward(!columns.empty() && columns[0].data ? config.columns[0].size : 0);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!rows.holds(ids[i])) continue;
    if (reward.size() != 0) columns[0].copy_row(i, config.columns[0], reward.data());
    require_finite_reward(reward.data(), reward.size());
    rows.unshare(ids[i]);
    if (!has_flags) continue;
    const Id next = rows.next(ids[i], Within::kStream);
    if (next != kNoId) rows.unshare(next);
    const Row& row = rows[ids[i]];
    Flags& now = flags[i];
    now.terminated = terminated.data ? terminated.at<Byte>(i) : row.flags & Row::kTerminated;
    now.truncated = truncated.data ? truncated.at<Byte>(i) : row.flags & Row::kTruncated;
    now.joined = next != kNoId && !now.terminated && !now.truncated &&
                 !(row.flags & Row::kNoNextObs) &&
                 (row.ended() ? store.frames().leads_to(place_of(row), place_of(rows[next]))
                              : rows[next].follows());
  }

  for (size_t i = 0; i < ids.size(); ++i) {
    if (!rows.holds(ids[i])) continue;
    Row& row = rows[ids[i]];
    Byte* to = row.payload();
    for (size_t c = 0; c < columns.size(); to += config.columns[c++].size) {
      if (columns[c].data) columns[c].copy_row(i, config.columns[c], to);
    }
    if (!has_flags) continue;
    row.set(Row::kTerminated, flags[i].terminated);
    row.set(Row::kTruncated, flags[i].truncated);
    rows.note_flags(row);
    const Id next = rows.next(ids[i], Within::kStream);
    if (next == kNoId) {
      if (row.ended()) store.frames().chunks().seal(row.chunk);
    } else if (rows[next].follows() != flags[i].joined) {
      rows[next].set(Row::kFollows, flags[i].joined);
      relinked.push_back(next);
    }
  }
  return relinked;
}

}  // namespace fastframes
