// A batch that is drawn in one process and decoded in another. It holds, for each row, only the
// records that lead to its two observations. It is never stored, so both ends run one version.
//
//   text   the fields, which the core passes on unread
//   u64    the number of rows
//   arrays each column, terminated, truncated, discount (f32), ids (i64), masses (f64)
//   for each row and observation field:
//     u32, u32, u8   where `obs` and `next_obs` are in their slices, and whether they share one
//     one or two tracks
#pragma once

#include "replay/replay.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

inline constexpr Format kBatchFormat{{'C', 'B'}, 2, "compressed batch"};

// Draws as Replay::sample does. Hold the buffer's mutex.
void sample_compressed(Replay& replay, size_t count, Horizon horizon, const std::string& fields,
                       const BlockWriter::Sink& sink, Random* own = nullptr);

// The rows of one or more compressed batches, checked and ready to decode. It uses only the
// receiver's fields and thread count, and needs no lock on it.
class CompressedRows {
 public:
  explicit CompressedRows(const Store& receiver);

  // Reads from after the fields to the end. After a FormatError, discard this object.
  void append(BlockReader& in, const FieldOrder& order);

  size_t size() const { return places_.size(); }

  // Sends row i to row `places[i]` of the batch. Throws unless that is a permutation.
  void reorder(std::vector<Id> places);

  // Fills a batch of transitions, with weights of 1, and a float64 mass for each row: its priority
  // to the power of alpha. It returns the frames, which need this object until they are decoded.
  Decoding gather(const Request& request, Byte* masses) const;

 private:
  // One field of one row. The second track is unused where the first has both observations.
  struct Slices {
    Track tracks[2];
    uint32_t obs = 0, next_obs = 0;
    bool shared = false;
  };

  Decoding list_frames(const Request& request) const;

  const Store& store_;
  std::vector<Id> places_;
  std::vector<ByteVector> arrays_;
  std::vector<Slices> slices_;  // row by row
};

}  // namespace fastframes
