#pragma once

#include "replay/store/store.hpp"

namespace fastframes {

// Changes the columns and flags of stored rows, all or none. An end flag decides whether the next
// step follows. Returns the ids that now follow the step before and did not, or the other way
// round.
std::vector<Id> update_rows(Store& store, const Changes& changes);

}  // namespace fastframes
