// The walk from keys to frames. Decoding, fetching from a file, loading the cache and cutting a
// slice all take it from here. It follows from a track's index alone, so it reads no data.
#pragma once

#include <vector>

#include "codec/track.hpp"
#include "codec/transform.hpp"

namespace fastframes {

// A key, and the links that lead from it to the frames from `first` up to `end`. If the key comes
// after `first`, the links in between are first applied in reverse. A plain track needs no key.
struct Chain {
  size_t key, first, end;

  // It starts from the key with the fewest bytes of links between it and `frame`.
  static Chain to(const TrackView& track, size_t frame);

  // Goes on to a frame from its last on, unless that needs another key or has a nearer one.
  bool extend_to(const TrackView& track, size_t frame);

  // The frames whose records it needs.
  size_t first_record() const { return std::min(key, first); }
  size_t end_of_records() const { return std::max(key + 1, end); }
};

// Calls `visit(chain)` for each chain that the observations from `first` to `last` need.
template <class Visit>
void each_chain(const TrackView& track, size_t first, size_t last, Visit visit) {
  for (size_t frame = track.start(first), end = track.frame_count(last + 1); frame < end;) {
    Chain chain = Chain::to(track, frame);
    while (++frame < end && chain.extend_to(track, frame)) {
    }
    visit(chain);
  }
}

// One read of one track, as plain arrays.
struct ReadPlan {
  struct Write {
    size_t frame;
    Byte* to;
    // With a transform, `to` is the whole observation, of whose stack this is frame number `slot`.
    Window window{};
    size_t slot = 0;
  };
  struct Step {
    Chain chain;
    size_t write_count;  // of those that come next
  };

  std::vector<Write> writes;  // in the order of their frames
  std::vector<Step> steps;

  // Call once `writes` is filled.
  void find_chains(const TrackView& track);
};

using Writes = std::span<const ReadPlan::Write>;

// Calls `visit(frame, writes)` for each frame that has some.
template <class Visit>
void each_frame(Writes writes, Visit visit) {
  for (size_t first = 0, end = 0; first < writes.size(); first = end) {
    while (++end < writes.size() && writes[end].frame == writes[first].frame) {
    }
    visit(writes[first].frame, writes.subspan(first, end - first));
  }
}

// Two stages of loading the cache for a read of `observation` and the next, some time apart. The
// second gives the bytes to prefetch.
void prefetch_index(const TrackView& track, size_t observation);
std::span<const Byte> bytes_to_prefetch(const TrackView& track, size_t observation);

// Makes `slice` a short track that has the frames of the observations from `first` to `last`, and
// returns where in it they start. Records are copied as they are.
size_t cut_slice(const TrackView& track, size_t first, size_t last, Track& slice);

}  // namespace fastframes
