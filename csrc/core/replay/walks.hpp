// Walks along streams, which turn chosen steps into the ids that a batch holds.
#pragma once

#include "replay/rows.hpp"

namespace fastframes {

enum class Boundary { kStop, kPad, kCross };

inline Within within_of(Boundary boundary) {
  return boundary == Boundary::kCross ? Within::kStream : Within::kEpisode;
}

// For each row, oldest first: how many steps a walk from it can take in, itself included.
std::vector<uint32_t> reach_of_rows(const Rows& rows, Within within);

// Every step at which a sequence can start.
std::vector<Id> sequence_starts(const Rows& rows, size_t length, Boundary boundary);

// `length` ids for each start, with kNoId once its walk has ended.
std::vector<Id> sequences_from(const Rows& rows, std::span<const Id> starts, size_t length,
                               Within within);

// For each of `ids`, the step at each offset from it, or else the nearest that its episode has
// held. `padded` gets a bool for each: whether it had to be the nearest.
std::vector<Id> shifted_from(const Rows& rows, std::span<const Id> ids, std::span<const Id> offsets,
                             Byte* padded, SignalWatch signals);

}  // namespace fastframes
