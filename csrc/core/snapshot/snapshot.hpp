// A buffer's state as bytes. docs/file-format.md has the layout.
#pragma once

#include "replay/replay.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

// Writes the buffer as it is at one instant. It takes the buffer's mutex itself, and only briefly:
// sealed chunks and rows are shared, not copied, and are written while other threads go on.
void save(Replay& replay, BlockWriter& writer);

// Reads what `save` wrote for a buffer of this config. If that had another capacity, give it: of
// more steps than now fit, the newest are kept. Throws FormatError.
std::unique_ptr<Replay> load(Config config, BlockReader& reader, size_t saved_capacity = 0);

}  // namespace fastframes
