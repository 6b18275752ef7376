// How a store spends memory on speed. With thousands of streams, what each one keeps can outweigh
// its transitions, so all of it is tied to what plain arrays would take for the rows held.
//
// Every answer follows from the content alone, so that equal buffers store and evict alike.
#pragma once

#include "replay/store/chunks.hpp"
#include "replay/store/config.hpp"

namespace fastframes {

class Budget {
 public:
  explicit Budget(const Config& config) : config_(config) {
    for (const Field& field : config.observations) plain_row_bytes_ += 2 * field.size;
    for (const Field& field : config.columns) plain_row_bytes_ += field.size;
  }

  // The most that writers may take, beside `content` bytes for `rows`. A stream without them has
  // to decode its last observation at each add.
  size_t working(size_t rows, size_t content) const {
    const size_t spare = config_.max_bytes - std::min(content, config_.max_bytes);
    return std::min(plain(rows) / 4 + (size_t{1} << 20), spare);
  }

  // Under max_bytes, writers give way to transitions until they take no more than this.
  size_t reserved_for_working() const { return config_.max_bytes / 64; }

  // Whether a store of `nbytes` may have `open` chunks. If not, a new one is sealed at once.
  bool affords_open(size_t open, size_t rows, size_t nbytes) const {
    return open <= 64 || open * Chunk::overhead(config_.observations.size()) <= plain(rows) / 32 ||
           nbytes <= plain(rows) + plain(rows) / 4;
  }

  // Whether an open chunk, one of `open`, may take another step. Each chunk repeats a stack, and
  // each stream's oldest chunk holds frames that have been evicted. The sum of both is least near
  // the square root of twice a stream's share of the buffer times the size of a stack.
  bool has_room(const Chunk& chunk, size_t open) const {
    constexpr size_t kMinSteps = 8, kMaxBytes = size_t{64} << 20;
    const size_t streams = std::max<size_t>(open, 1), steps = chunk.steps;
    if (steps == Chunk::kMaxSteps || steps * streams >= config_.capacity) return false;
    if (steps >= kMinSteps && steps * steps * streams >= 8 * config_.capacity) return false;

    const size_t bytes = chunk.frame_bytes();
    if (bytes >= kMaxBytes || 8 * bytes >= config_.max_bytes) return false;
    // Sealing copies a chunk, which holds up that one add, and an open one has as much again spare.
    if (steps >= 64 && bytes >= size_t{3} << 20) return false;
    if (8 * streams * bytes < config_.max_bytes) return true;
    size_t stack = 0;
    for (const Track& track : chunk.tracks) stack += track.view().bytes_of(track.shape.count);
    const size_t share = config_.max_bytes / streams;
    return 2 * bytes < share && (bytes - stack) * (bytes - stack) < 2 * share * stack;
  }

 private:
  size_t plain(size_t rows) const { return rows * plain_row_bytes_; }

  const Config& config_;
  size_t plain_row_bytes_ = 2;  // the flags
};

}  // namespace fastframes
