#pragma once

#include "kernels/kernels.hpp"
#include "support/byte_vector.hpp"

namespace fastframes {

// Appends to `list` the runs of equal bytes in `a ^ b` that cover a whole word, in the layout of
// `Runs`. `delta` is that of the same frames. Returns the number of entries.
size_t find_runs(const Byte* a, const Byte* b, size_t size, const DeltaBuilder& delta,
                 ByteVector& list);

// Writes to the empty `rest` what `delta` has outside of `runs`.
void subtract_runs(const DeltaBuilder& delta, Runs runs, DeltaBuilder& rest);

}  // namespace fastframes
