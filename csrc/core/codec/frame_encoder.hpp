#pragma once

#include "codec/track.hpp"
#include "records/kinds.hpp"

namespace fastframes {

// Chooses each frame's kind of record, and appends it. It owns only working memory: every choice
// follows from the track, so a loaded buffer encodes as the saved one would have. Not thread safe.
class FrameEncoder {
 public:
  // `previous` is the track's last frame, if it has one. An exception leaves the track as it was.
  void append(Track& track, const TrackStyle& style, const Byte* frame, const Byte* previous);

  size_t threads = 1;  // for a large frame; 0 follows the CPU affinity

 private:
  // A link of Family::kChanges, in this encoder's memory.
  struct Link {
    size_t size = 0;
    Runs runs{};
    DeltaBuilder delta{};
  };

  // A frame's keys of Family::kChanges, in this encoder's memory.
  struct Keys {
    KeyDraft lz4, edges;

    KeyDraft best(bool is_rare) const;
  };

  // The frame to append, and the track as it was before.
  struct Job;

  uint32_t append_records(const Job& job, ByteVector& data);
  Family choose_family(const Job& job);
  size_t cost_as_changes(const Job& job);
  uint32_t append_predicted(const Job& job, ByteVector& data);
  uint32_t append_changes(const Job& job, ByteVector& data);
  Link make_link(const Byte* previous, const Byte* frame, size_t size);
  KeyDraft make_key(Tag tag, const Byte* frame, FrameSize size);
  KeyDraft make_long_key(const Job& job, size_t limit);
  KeyDraft key_like_last(const Job& job);
  Keys try_keys(const Byte* frame, FrameSize size);
  KeyDraft choose_key(const Job& job, bool is_rare);

  PredictedEncoder predicted_;
  EdgesKey::Memory edges_memory_;
  ByteVector link_memory_, rest_memory_, runs_memory_, lz4_memory_, long_memory_, bands_memory_,
      trial_memory_;
};

}  // namespace fastframes
