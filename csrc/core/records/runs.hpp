// Runs of bytes that all differ from the frame before by one value, as where a line flickers or
// scrolls. A delta with the other changes may follow.
#pragma once

#include "records/record.hpp"

namespace fastframes {

// Appends to `list` the runs of equal bytes in `a ^ b` that cover a whole word, in the layout of
// `Runs`. `delta` is that of the same frames. Returns the number of entries.
size_t find_runs(const Byte* a, const Byte* b, size_t size, const DeltaBuilder& delta,
                 ByteVector& list);

// Writes to the empty `rest` what `delta` has outside of `runs`.
void subtract_runs(const DeltaBuilder& delta, Runs runs, DeltaBuilder& rest);

struct RunsLink {
  static constexpr const char* kName = "runs link";
  static constexpr Role kRole = Role::kLink;
  static constexpr Family kFamily = Family::kChanges;

  static size_t size(Runs runs) { return header_size(runs.count) + runs.count * sizeof(Run); }
  static void append(ByteVector& data, Runs runs) {
    append_header(data, Tag::kRuns, runs.count);
    data.append(runs.entries, runs.count * sizeof(Run));
  }

  static const Byte* check(const RecordHeader& link, const Byte* end, FrameSize frame);

  static const Byte* apply(const RecordHeader& link, const Byte*, Byte* frame) {
    kernels().patch_runs(frame, {link.count, link.body});
    return link.body + link.count * sizeof(Run);
  }
};

}  // namespace fastframes
