#pragma once

#include <span>

#include "codec/track_view.hpp"
#include "records/predicted.hpp"

namespace fastframes {

struct Target {
  size_t observation;
  Byte* to;
};

// Calls `visit(run)` for each run of neighbouring observations among ascending targets.
template <class Visit>
void each_run(std::span<const Target> targets, Visit visit) {
  for (size_t first = 0, i = 0; i < targets.size(); ++i) {
    if (i + 1 < targets.size() && targets[i + 1].observation <= targets[i].observation + 1)
      continue;
    visit(targets.subspan(first, i + 1 - first));
    first = i + 1;
  }
}

// Decodes tracks. It owns only working memory, and serves one thread.
class TrackReader {
 public:
  // Bypassing the cache suits more output than it could keep anyway.
  explicit TrackReader(bool bypass_cache = false) : bypass_cache_(bypass_cache) {}
  ~TrackReader() {
    if (bypass_cache_) kernels().fence();
  }

  // Writes each target's observation in C order. Targets come in ascending order, and each frame
  // is decoded once for all of them. Throws std::invalid_argument on a damaged LZ4 block or extent.
  void read(const TrackView& track, std::span<const Target> targets);
  // The same, but a narrowed track gives the bytes that it stores, and not their floats.
  void read_stored(const TrackView& track, std::span<const Target> targets,
                   bool bypass_cache = false);

  // Three stages of loading the cache for a read of `observation` and the next, some time apart.
  // The last goes on during the read before it, a few lines at a time, so that nothing waits for
  // it.
  static void prefetch_index(const TrackView& track, size_t observation);
  static void prefetch_page(const TrackView& track, size_t observation);
  void prefetch_frames(const TrackView& track, size_t observation);

 private:
  // One frame to write to one place.
  struct Wanted {
    size_t frame;
    Byte* to;
  };

  void read_in_memory(const TrackView& track, std::span<const Target> targets, bool bypass_cache);
  void read_planar(const TrackView& track, std::span<const Target> targets, bool bypass_cache);
  void read_interleaved(const TrackView& track, std::span<const Target> targets, bool bypass_cache);
  void write_wanted(const TrackView& track, bool bypass_cache);
  size_t write_predicted(const TrackView& track, size_t key, size_t first, bool bypass_cache);
  void load_key(const TrackView& track, size_t frame);
  void apply_link(const TrackView& track, size_t frame);

  static constexpr size_t kNowhere = ~size_t{0};

  bool bypass_cache_;
  bool is_guarded_ = false;  // against a file that is cut short
  Lookahead lookahead_;
  std::vector<Wanted> wanted_;  // in the order of their frames
  std::vector<Target> narrow_targets_;
  std::vector<const Byte*> window_;
  ByteVector window_memory_, stack_memory_, narrow_memory_, file_memory_;

  // For Family::kChanges.
  ByteVector working_memory_, spare_memory_;
  Byte* working_ = nullptr;        // the one frame that links are applied to; it stays in cache
  const Byte* current_ = nullptr;  // `working_`, or a raw key where it is stored
  size_t position_ = kNowhere;     // the frame that `current_` holds

  // For Family::kPredicted.
  PredictedDecoder predicted_;
  std::vector<const Byte*> records_;
  std::vector<PredictedDecoder::Output> outputs_;
};

// Whether two observations of one field have the same bytes.
bool same_observation(const TrackView& a, size_t in_a, const TrackView& b, size_t in_b);

}  // namespace fastframes
