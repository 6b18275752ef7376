#pragma once

#include "replay/store/field_order.hpp"
#include "replay/store/store.hpp"

namespace fastframes {

// Makes a dataset: appends these rows of `source`, whose ids ascend, and shares their frames. Its
// streams stay apart from those in `store`. A subset, which has only this source, shares their
// columns too. Nothing may be added afterwards. After an exception, discard `store`.
void borrow_rows(Store& store, const Store& source, const FieldOrder& order,
                 std::span<const Id> ids, bool is_only_source);

}  // namespace fastframes
