// Walks along streams, which turn chosen steps into the ids that a batch holds.
#pragma once

#include "replay/store/rows.hpp"

namespace fastframes {

enum class Boundary { kStop, kPad, kCross };

inline Within within_of(Boundary boundary) {
  return boundary == Boundary::kCross ? Within::kStream : Within::kEpisode;
}

// Call before any walk. Throws std::invalid_argument if it would mix environments or go nowhere.
void require_own_streams(const Rows& rows);

// The last step of the return from `id`.
Id end_of_return(const Rows& rows, Id id, size_t n_step, SignalWatch& signals);

// The last step of the sequence from `id`, which is before its padding.
Id end_of_sequence(const Rows& rows, Id id, size_t length, Within within);

// For each row, oldest first: how many steps a walk from it can take in, itself included. Rows from
// `end` on are left out.
std::vector<uint32_t> reach_of_rows(const Rows& rows, Within within, Id end);

// Every step at which a sequence could start when the rows reached up to `end`.
std::vector<Id> sequence_starts(const Rows& rows, size_t length, Boundary boundary, Id end);

// `length` ids for each start, with kNoId once its walk has ended.
std::vector<Id> sequences_from(const Rows& rows, std::span<const Id> starts, size_t length,
                               Within within);

// Where a walk by an offset ends: at that step, or else at the nearest that its episode has held.
struct Shift {
  Id id;
  Id missing;  // the rest of the offset
};

// One for each offset from each of `ids`.
std::vector<Shift> shifted_from(const Rows& rows, std::span<const Id> ids,
                                std::span<const Id> offsets, SignalWatch signals);

}  // namespace fastframes
