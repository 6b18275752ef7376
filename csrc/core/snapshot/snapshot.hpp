// A buffer's state as bytes. docs/file-format.md has the layout.
#pragma once

#include "replay/replay.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

struct FileSink {
  BlockWriter::Sink write;
  std::function<void(uint64_t offset)> seek;
  bool has_spilled_frames = false;  // whether it is the file that the buffer spills to
};

// Writes the buffer as it is at one instant. It takes the buffer's mutex itself, and only briefly:
// sealed chunks and rows are shared, not copied, and are written while other threads go on.
// `describe` is called after that instant, to write what comes before the state.
void save(Replay& replay, const FileSink& file, const std::function<void(BlockWriter&)>& describe);

// How a file differs from the buffer that it is loaded as.
struct Loading {
  size_t saved_capacity = 0;      // if it was another. Of more steps than fit, the newest are kept.
  bool drops_priorities = false;  // whether the file has some, and the buffer none
  std::shared_ptr<const InputFile> file{};  // if its frames are to stay there
};

// Reads what `save` wrote, from after the description. Throws FormatError.
std::unique_ptr<Replay> load(Config config, BlockReader& reader, const Loading& loading = {});

}  // namespace fastframes
