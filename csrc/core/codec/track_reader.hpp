#pragma once

#include <span>

#include "codec/output_stage.hpp"
#include "records/predicted.hpp"

namespace fastframes {

// Decodes tracks: it runs the plan for the writes that the output stage asks for. It owns only
// working memory, and serves one thread.
class TrackReader {
 public:
  explicit TrackReader(bool bypass_cache = false) : output_(bypass_cache) {}

  // Writes each target's observation in C order. Targets come in ascending order, and each frame
  // is decoded once for all of them. Throws std::invalid_argument on a damaged LZ4 block or file.
  void read(const TrackView& track, std::span<const Target> targets,
            const Transform* transform = nullptr) {
    run(track, targets, transform, true);
  }
  // The same, but a narrowed track gives the bytes that it stores, and not what they stand for.
  void read_stored(const TrackView& track, std::span<const Target> targets) {
    run(track, targets, nullptr, false);
  }

  // Loads the cache for a read of `observation` and the next. That goes on during the read before
  // it, a few lines at a time, so that nothing waits for it.
  void expect(const TrackView& track, size_t observation);

 private:
  void run(const TrackView& track, std::span<const Target> targets, const Transform* transform,
           bool widens);
  void decode_in_file(const TrackView& track, const Chain& chain, Writes writes);
  void decode(const TrackView& track, const Chain& chain, Writes writes);
  void decode_changes(const TrackView& track, size_t key, Writes writes);
  void decode_predicted(const TrackView& track, const Chain& chain, Writes writes);

  OutputStage output_;
  ReadPlan plan_;
  Lookahead lookahead_;
  bool is_guarded_ = false;  // against a file that is cut short
  ByteVector file_memory_;

  // For Family::kChanges.
  ByteVector working_memory_, spare_memory_;

  // For Family::kPredicted.
  PredictedDecoder predicted_;
  std::vector<const Byte*> records_;
  std::vector<size_t> wanted_;
};

// Whether two observations of one field have the same bytes.
bool same_observation(const TrackView& a, size_t in_a, const TrackView& b, size_t in_b);

}  // namespace fastframes
