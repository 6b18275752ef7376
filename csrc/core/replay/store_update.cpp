// Changing the columns and flags of stored rows. An end flag decides whether the next step follows.
#include "codec/track_reader.hpp"
#include "replay/store.hpp"

namespace fastframes {

// Whether `next_obs` of `row` has the bytes of `obs` of `next`.
bool Store::leads_to(const Row& row, const Row& next) const {
  if (row.chunk == next.chunk) return true;
  for (size_t f = 0; f < config_.observations.size(); ++f) {
    const TrackView ours = chunks_[row.chunk].track(f), theirs = chunks_[next.chunk].track(f);
    if (!same_observation(ours, row.step + size_t{1}, theirs, next.step)) return false;
  }
  return true;
}

std::vector<Id> Store::update(const Changes& changes) {
  const auto& [ids, columns, terminated, truncated] = changes;
  const bool has_flags = terminated.data || truncated.data;

  // All that can fail comes first. Flags are read once, since another thread may be writing them.
  struct Flags {
    bool terminated, truncated, joined;
  };
  std::vector<Flags> flags(has_flags ? ids.size() : 0);
  std::vector<Id> relinked;
  relinked.reserve(flags.size());
  ByteVector reward(!columns.empty() && columns[0].data ? config_.columns[0].size : 0);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!rows_.holds(ids[i])) continue;
    if (reward.size() != 0) columns[0].copy_row(i, config_.columns[0], reward.data());
    require_finite_reward(reward.data(), reward.size());
    rows_.unshare(ids[i]);
    if (!has_flags) continue;
    const Id next = rows_.next(ids[i], Within::kStream);
    if (next != kNoId) rows_.unshare(next);
    const Row& row = rows_[ids[i]];
    Flags& now = flags[i];
    now.terminated = terminated.data ? terminated.at<Byte>(i) : row.flags & Row::kTerminated;
    now.truncated = truncated.data ? truncated.at<Byte>(i) : row.flags & Row::kTruncated;
    now.joined = next != kNoId && !now.terminated && !now.truncated &&
                 !(row.flags & Row::kNoNextObs) &&
                 (row.ended() ? leads_to(row, rows_[next]) : rows_[next].follows());
  }

  for (size_t i = 0; i < ids.size(); ++i) {
    if (!rows_.holds(ids[i])) continue;
    Row& row = rows_[ids[i]];
    Byte* to = row.columns();
    for (size_t c = 0; c < columns.size(); to += config_.columns[c++].size) {
      if (columns[c].data) columns[c].copy_row(i, config_.columns[c], to);
    }
    if (!has_flags) continue;
    row.set(Row::kTerminated, flags[i].terminated);
    row.set(Row::kTruncated, flags[i].truncated);
    rows_.note_flags(row);
    const Id next = rows_.next(ids[i], Within::kStream);
    if (next == kNoId) {
      if (row.ended()) chunks_.seal(row.chunk);
    } else if (rows_[next].follows() != flags[i].joined) {
      rows_[next].set(Row::kFollows, flags[i].joined);
      relinked.push_back(next);
    }
  }
  return relinked;
}

}  // namespace fastframes
