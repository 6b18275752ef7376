#pragma once

#include <optional>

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

  // A record of Family::kPredicted that a contest has made.
  struct PredictedTrial {
    std::optional<Picture> picture;  // none, unless the record is of the present frame
    ByteVector record;
  };

  // The frame to append, and the track as it was before.
  struct Job;

  uint32_t append_records(const Job& job, ByteVector& data);
  Family choose_family(const Job& job);
  size_t cost_as_changes(const Job& job, size_t predicted_key);
  size_t sampled_cost_as_changes(const Job& job);

  uint32_t append_predicted(const Job& job, ByteVector& data);
  void append_strips(const Job& job, const Picture& picture, const Byte* previous,
                     ByteVector& data);

  uint32_t append_changes(const Job& job, ByteVector& data);
  KeyDraft choose_key(const Job& job, bool is_rare);
  KeyDraft key_like_last(const Job& job);
  const Link& link_of(const Job& job);
  const Keys& keys_of(const Job& job);
  Link make_link(const Byte* previous, const Byte* frame, size_t size);
  Keys make_keys(const Byte* frame, FrameSize size);
  KeyDraft make_key(Tag tag, const Byte* frame, FrameSize size);
  KeyDraft make_long_key(const Job& job, size_t limit);

  // What has been made of the present frame, so that a contest's winner is not made again.
  std::optional<Keys> keys_;
  std::optional<Link> link_;
  PredictedTrial predicted_key_, predicted_link_;

  PredictedEncoder predicted_;
  EdgesKey::Memory edges_memory_;
  ByteVector link_memory_, rest_memory_, runs_memory_, lz4_memory_, long_memory_, bands_memory_;
};

}  // namespace fastframes
