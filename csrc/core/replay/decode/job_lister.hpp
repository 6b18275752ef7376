#pragma once

#include "replay/decode/decoding.hpp"
#include "replay/decode/windows.hpp"
#include "replay/store/store.hpp"

namespace fastframes {

// One observation to decode.
struct Read {
  uint32_t chunk;
  std::uint16_t observation;
  bool is_next;
  size_t entry;  // of its array
};

// Turns reads into the jobs of a decoding. Following reads of one chunk share a job, so that each
// of their frames is decoded once.
class JobLister {
 public:
  JobLister(const Content& content, const Outputs& outputs, const Windows& windows,
            bool is_deferred, Decoding& decoding)
      : content_(content),
        out_(outputs),
        windows_(windows),
        is_deferred_(is_deferred),
        decoding_(decoding) {}

  void run(std::span<const Read> reads) {
    constexpr size_t kAhead = 32;
    const Chunks& chunks = content_.chunks;
    size_t bytes = 0, large_fields = 0;
    for (const Field& field : content_.config.observations) {
      bytes += field.size * reads.size();
      large_fields += field.size > kLargestCopiedAtOnce;
    }
    decoding_.reserve(reads.size() / 2 * large_fields, reads.size() * large_fields);
    const bool is_shared = Decoding::threads_worth(bytes, content_.config.threads) > 1;
    const size_t most = is_shared ? kMaxTargets / 4 : kMaxTargets;
    for (size_t first = 0, end, fetched = 0; first < reads.size(); first = end) {
      for (; fetched < std::min(first + kAhead, reads.size()); ++fetched) {
        chunks.prefetch_header(reads[fetched].chunk);
      }
      end = first + 1;
      while (end < reads.size() && end - first < most && reads[end].chunk == reads[first].chunk &&
             reads[end].observation >= reads[end - 1].observation) {
        ++end;
      }
      const ChunkView chunk = chunks[reads[first].chunk];
      if (const auto& extents = chunks.extents(reads[first].chunk)) decoding_.note(extents);
      for (size_t f = 0; f < content_.config.observations.size(); ++f) {
        list(chunk, f, reads.subspan(first, end - first));
      }
    }
    copy_small();
  }

 private:
  static constexpr size_t kMaxTargets = 128;
  // Up to this size, a job would cost more than copying a bare observation.
  static constexpr size_t kLargestCopiedAtOnce = 256;

  struct Copy {
    Byte* to;
    const Byte* from;
    size_t size;
  };

  void list(const ChunkView& chunk, size_t f, std::span<const Read> reads) {
    const size_t size = content_.config.observations[f].size;
    if (windows_.transform(f, false) || windows_.transform(f, true)) {
      return list_transformed(chunk, f, reads, size);
    }
    size_t count = 0;
    for (const Read& read : reads) {
      Byte* array = (read.is_next ? out_.next_obs : out_.obs)[f];
      if (array) targets_[count++] = {read.observation, array + read.entry * size};
    }
    if (count == 0 || size == 0) return;
    const std::span targets(targets_, count);
    if (size <= kLargestCopiedAtOnce && list_small(chunk.track(f), targets, size)) return;
    add_job(chunk, reads[0].chunk, f, targets, size);
  }

  // A job has one transform, so `obs` and `next_obs` may each need their own.
  [[gnu::noinline]] void list_transformed(const ChunkView& chunk, size_t f,
                                          std::span<const Read> reads, size_t size) {
    const Transform* const both[] = {windows_.transform(f, false), windows_.transform(f, true)};
    for (const Transform* transform : std::span(both, both[0] == both[1] ? 1 : 2)) {
      const Decoding::Shape shape(size, transform);
      size_t count = 0;
      for (const Read& read : reads) {
        Byte* array = (read.is_next ? out_.next_obs : out_.obs)[f];
        if (!array || both[read.is_next] != transform) continue;
        const Window window =
            transform ? windows_.of(*transform, read.entry, read.is_next) : Window{};
        targets_[count++] = {read.observation, array + read.entry * shape.size, window};
      }
      if (count != 0) add_job(chunk, reads[0].chunk, f, {targets_, count}, shape);
    }
  }

  void add_job(const ChunkView& chunk, uint32_t number, size_t f, std::span<Target> targets,
               Decoding::Shape shape) {
    if (!chunk.loose) {
      if (is_deferred_) decoding_.held().keep(content_.chunks.owner(number));
      decoding_.add(chunk.packed_track(f), targets, shape);
    } else if (is_deferred_) {
      decoding_.add_growing(chunk.loose->tracks[f], targets, shape);
    } else {
      decoding_.add(chunk.track(f), targets, shape);
    }
  }

  // Returns false unless the observations lie there as they are wanted.
  bool list_small(const TrackView& track, std::span<const Target> targets, size_t size) {
    if (!track.plain || track.shape.outer != 1 || track.narrowing != Narrowing::kNone) return false;
    if (track.extent) return false;
    if (copy_count_ + targets.size() > kMaxTargets) copy_small();
    for (const auto [observation, to, window] : targets) {
      const Byte* from = track.data.data() + track.start(observation) * track.frame_size();
      prefetch(from, size);
      copies_[copy_count_++] = {to, from, size};
    }
    return true;
  }

  void copy_small() {
    for (const auto [to, from, size] : std::span(copies_, copy_count_)) copy_value(to, from, size);
    copy_count_ = 0;
  }

  const Content& content_;
  const Outputs& out_;
  const Windows& windows_;
  const bool is_deferred_;
  Decoding& decoding_;
  Target targets_[kMaxTargets];
  Copy copies_[kMaxTargets];
  size_t copy_count_ = 0;
};

}  // namespace fastframes
