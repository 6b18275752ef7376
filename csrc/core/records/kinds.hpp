// The one list of the kinds of record.
#pragma once

#include "records/delta.hpp"
#include "records/edges_key.hpp"
#include "records/lz4_key.hpp"
#include "records/predicted.hpp"
#include "records/raw_key.hpp"
#include "records/runs.hpp"

namespace fastframes {

// Calls `visit` with the struct for this tag. Throws FormatError if there is none.
template <class Visit>
auto with_kind(Tag tag, Visit visit) {
  switch (tag) {
    case Tag::kRaw:
    case Tag::kBare: return visit(RawKey{});
    case Tag::kLz4: return visit(Lz4Key{});
    case Tag::kEdges:
    case Tag::kEdgesDown: return visit(EdgesKey{});
    case Tag::kDelta:
    case Tag::kDenseDelta: return visit(DeltaLink{});
    case Tag::kRuns: return visit(RunsLink{});
    case Tag::kPredictedKey: return visit(PredictedKey{});
    case Tag::kPredictedLink: return visit(PredictedLink{});
  }
  refuse_damaged("a record has an unknown tag");
}

inline const char* name_of(Tag tag) {
  return with_kind(tag, [](auto kind) { return kind.kName; });
}

inline Family family_of(Tag tag) {
  return with_kind(tag, [](auto kind) { return kind.kFamily; });
}

}  // namespace fastframes
