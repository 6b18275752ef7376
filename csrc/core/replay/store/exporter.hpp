#pragma once

#include "replay/store/store.hpp"

namespace fastframes {

// Goes through the rows of a content, and gives their chunks as a file or a packet has them: each
// with its rows in order, up to its last step. A subset may have any of a chunk's steps, so there
// each run of them is encoded anew, as a chunk of its own.
//
// Of a buffer's row it reads only what `add` never changes afterwards.
class Exporter {
 public:
  // Where a row is. Chunks are numbered as rows first name them.
  struct Place {
    uint32_t chunk;
    std::uint16_t step;
    bool is_first;  // whether it is the first to name its chunk
  };

  explicit Exporter(const Content& content);  // It must outlive this.

  // Call for each id in turn.
  Place place(Id id);
  // Of the last row that was first. Valid until the next such.
  const ChunkView& chunk() const { return *chunk_; }

 private:
  struct Progress {
    uint32_t number = 0;
    uint32_t next_step = ~uint32_t{0};
    uint32_t dropped_steps = 0;
  };

  uint32_t last_step_of_run(Id id) const;
  void encode_anew(const ChunkView& whole, uint32_t first, uint32_t last);

  const Content& content_;
  std::vector<Progress> progress_;  // per slot
  uint32_t count_ = 0;
  std::optional<ChunkView> chunk_;
  Chunk run_;
  TrackWriter::Workspace workspace_;
};

}  // namespace fastframes
