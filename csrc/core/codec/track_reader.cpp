#include "codec/track_reader.hpp"

#include "codec/lz4_block.hpp"

namespace fastframes {

void TrackReader::prefetch_index(const Track& track, size_t observation) {
  if (track.plain) {
    const size_t size = (track.shape.count + 1) * track.frame_size();
    prefetch(track.data.data() + track.start(observation) * track.frame_size(),
             std::min<size_t>(size, 256));
    return;
  }
  track.prefetch_index(track.start(observation));
}

void TrackReader::prefetch_page(const Track& track, size_t observation) {
  if (!track.plain) prefetch(track.data.data() + track.offset(track.start(observation)));
}

void TrackReader::prefetch_frames(const Track& track, size_t observation) {
  if (track.plain) return;
  prefetch_more(upcoming_.size());
  upcoming_ = track.bytes_to_prefetch(track.start(observation));
}

void TrackReader::prefetch_more(size_t lines) {
  if (upcoming_.empty()) return;
  const size_t size = std::min(upcoming_.size(), 64 * lines);
  prefetch(upcoming_.data(), size);
  upcoming_ = upcoming_.subspan(size);
}

void TrackReader::load_key(const Track& track, size_t frame) {
  const RecordHeader key = track.key(frame);
  const size_t size = track.frame_size();
  prefetch_more(12);
  if (key.tag == Tag::kLz4) {
    lz4_decompress(key.body, key.count, working_, size);
  } else if (key.tag != Tag::kRaw) {
    Byte* residue = key.tag == Tag::kEdges ? working_ : residue_memory_.scratch(size);
    std::memset(residue, 0, size);
    if (key.count != 0) kernels().patch(residue, delta_of(parse_header(key.body)));
    prefetch_more(12);
    kernels().fill_across(residue, size);
    if (residue != working_) kernels().fill_down(residue, size, track.row_size, working_);
  }
  prefetch_more(8);
  current_ = key.tag == Tag::kRaw ? key.body : working_;
  position_ = frame;
}

void TrackReader::apply_link(const Track& track, size_t frame) {
  const std::span<const Byte> link = track.link(frame);
  const Byte *record = link.data(), *end = record + link.size();
  if (record == end) return;
  if (current_ != working_) std::memcpy(working_, current_, track.frame_size());
  current_ = working_;
  prefetch_more(4);
  RecordHeader header = parse_header(record);
  if (header.tag == Tag::kRuns) {
    kernels().patch_runs(working_, runs_of(header));
    record = header.body + header.count * sizeof(Run);
    if (record == end) return;
    header = parse_header(record);
  }
  kernels().patch(working_, delta_of(header));
}

const Byte* TrackReader::move_to(const Track& track, size_t frame) {
  if (track.plain) return track.data.data() + frame * track.frame_size();
  if (position_ == kNowhere) {
    load_key(track, track.nearest_key(frame));
  } else if (frame == position_ + 1 ? !track.has_link(frame)
                                    : track.key_at_or_before(frame) > position_) {
    load_key(track, track.nearest_key(frame));
  }
  while (position_ < frame) apply_link(track, ++position_);
  while (position_ > frame) apply_link(track, position_--);
  return current_;
}

void TrackReader::emit(Byte* to, const Byte* from, size_t size) const {
  size < 1024 ? copy_value(to, from, size) : kernels().emit(to, from, size, bypass_cache_);
}

void TrackReader::read(const Track& track, std::span<const Target> targets) {
  const size_t size = track.frame_size();
  const bool planar = track.shape.outer == 1;
  if (track.plain && planar) {
    for (const Target& target : targets) {
      emit(target.to, track.data.data() + track.start(target.observation) * size,
           track.shape.count * size);
    }
    return;
  }
  if (!track.plain) working_ = working_memory_.scratch(size);
  position_ = kNowhere;
  planar ? read_planar(track, targets) : read_interleaved(track, targets);
}

void TrackReader::read_planar(const Track& track, std::span<const Target> targets) {
  const size_t size = track.frame_size();
  size_t frame = 0;
  for (auto oldest = targets.begin(); oldest != targets.end(); ++oldest) {
    const size_t first = track.start(oldest->observation);
    for (frame = std::max(frame, first); frame < first + track.shape.count; ++frame) {
      const Byte* bytes = move_to(track, frame);
      for (auto target = oldest; target != targets.end(); ++target) {
        const size_t start = track.start(target->observation);
        if (start > frame) break;
        emit(target->to + (frame - start) * size, bytes, size);
      }
    }
  }
}

void TrackReader::read_interleaved(const Track& track, std::span<const Target> targets) {
  const size_t size = track.frame_size();
  const size_t count = track.shape.count;
  Byte* ring = track.plain ? nullptr : window_memory_.scratch(count * size);
  window_.resize(2 * count);  // Each entry twice, so that any `count` in a row are adjacent.
  size_t frame = 0;
  for (const Target& target : targets) {
    const size_t first = track.start(target.observation);
    for (frame = std::max(frame, first); frame < first + count; ++frame) {
      const size_t slot = frame % count;
      const Byte* bytes = move_to(track, frame);
      if (bytes == working_)
        bytes = static_cast<Byte*>(std::memcpy(ring + slot * size, bytes, size));
      window_[slot] = window_[slot + count] = bytes;
    }
    const Byte* const* frames = &window_[first % count];
    if (!bypass_cache_) {
      kernels().join(frames, track.shape, target.to);
    } else if (!kernels().emit_joined(frames, track.shape, target.to)) {
      Byte* stack = stack_memory_.scratch(count * size);
      kernels().join(frames, track.shape, stack);
      emit(target.to, stack, count * size);
    }
  }
}

}  // namespace fastframes
