#include "codec/track_reader.hpp"

#include "codec/extent.hpp"
#include "records/kinds.hpp"

namespace fastframes {
namespace {

void write_out(Byte* to, const Byte* from, size_t size, bool bypass_cache) {
  size < 1024 ? copy_value(to, from, size) : kernels().emit(to, from, size, bypass_cache);
}

}  // namespace

void TrackReader::prefetch_index(const TrackView& track, size_t observation) {
  if (track.plain) {
    const size_t size = (track.shape.count + 1) * track.frame_size();
    prefetch(track.data.data() + track.start(observation) * track.frame_size(),
             std::min<size_t>(size, 256));
    return;
  }
  track.prefetch_index(track.start(observation));
}

void TrackReader::prefetch_page(const TrackView& track, size_t observation) {
  if (!track.plain) prefetch(track.data.data() + track.offset(track.start(observation)));
}

void TrackReader::prefetch_frames(const TrackView& track, size_t observation) {
  if (track.plain) return;
  const std::span<const Byte> bytes = track.bytes_to_prefetch(track.start(observation));
  // Files are mapped in small pages, and finding each costs about as much as decoding it.
  for (size_t at = 0; track.extent && at < bytes.size(); at += 4096) prefetch(&bytes[at]);
  lookahead_.expect(bytes);
}

void TrackReader::read(const TrackView& track, std::span<const Target> targets) {
  if (track.narrowing == Narrowing::kNone) return read_stored(track, targets, bypass_cache_);
  // A few at a time, whose bytes stay in the second-level cache.
  const size_t size = track.shape.count * track.frame_size();
  const size_t most = std::min(targets.size(), std::max<size_t>((size_t{256} << 10) / size, 2));
  Byte* bytes = narrow_memory_.scratch(most * size);
  for (size_t done = 0; done < targets.size(); done += most) {
    const auto some = targets.subspan(done, std::min(most, targets.size() - done));
    narrow_targets_.clear();
    for (size_t i = 0; i < some.size(); ++i) {
      narrow_targets_.push_back({some[i].observation, bytes + i * size});
    }
    read_stored(track, narrow_targets_);
    for (size_t i = 0; i < some.size(); ++i) {
      kernels().planes->widen(bytes + i * size, size, scale_of(track.narrowing), some[i].to,
                              bypass_cache_);
    }
  }
}

void TrackReader::read_stored(const TrackView& track, std::span<const Target> targets,
                              bool bypass_cache) {
  if (!is_in_file(track)) return read_in_memory(track, targets, bypass_cache);
  if (!std::exchange(is_guarded_, true)) InputFile::guard_copies();
  try {
    each_run(targets, [&](std::span<const Target> run) {
      const size_t first = run.front().observation, last = run.back().observation;
      read_in_memory(fetch_observations(track, first, last, file_memory_), run, bypass_cache);
    });
  } catch (const FormatError& error) {
    blame_file(track, error);
  }
}

void TrackReader::read_in_memory(const TrackView& track, std::span<const Target> targets,
                                 bool bypass_cache) {
  position_ = kNowhere;
  track.shape.outer == 1 ? read_planar(track, targets, bypass_cache)
                         : read_interleaved(track, targets, bypass_cache);
}

void TrackReader::read_planar(const TrackView& track, std::span<const Target> targets,
                              bool bypass_cache) {
  const size_t size = track.frame_size(), count = track.shape.count;
  if (track.plain) {
    for (const auto [observation, to] : targets) {
      write_out(to, track.data.data() + track.start(observation) * size, count * size,
                bypass_cache);
    }
    return;
  }
  wanted_.resize(targets.size() * count);
  Wanted* next = wanted_.data();
  size_t frame = 0;
  for (auto oldest = targets.begin(); oldest != targets.end(); ++oldest) {
    const size_t first = track.start(oldest->observation);
    for (frame = std::max(frame, first); frame < first + count; ++frame) {
      for (auto target = oldest; target != targets.end(); ++target) {
        const size_t start = track.start(target->observation);
        if (start > frame) break;
        *next++ = {frame, target->to + (frame - start) * size};
      }
    }
  }
  write_wanted(track, bypass_cache);
}

// Frames are decoded into a ring, for as many targets at a time as it can hold, and then joined.
void TrackReader::read_interleaved(const TrackView& track, std::span<const Target> targets,
                                   bool bypass_cache) {
  const size_t size = track.frame_size(), count = track.shape.count;
  const size_t slots = count + std::min<size_t>(targets.size() - 1, 7);
  Byte* ring = track.plain ? nullptr : window_memory_.scratch(slots * size);
  window_.resize(count);
  size_t decoded = 0;  // the frame after the last in the ring
  for (auto target = targets.begin(); target != targets.end(); ++target) {
    const size_t first = track.start(target->observation);
    if (ring && decoded < first + count) {
      wanted_.clear();
      for (auto later = target; later != targets.end(); ++later) {
        const size_t start = track.start(later->observation);
        if (start + count > first + slots) break;
        for (decoded = std::max(decoded, start); decoded < start + count; ++decoded) {
          wanted_.push_back({decoded, ring + decoded % slots * size});
        }
      }
      write_wanted(track, false);
    }
    for (size_t i = 0; i < count; ++i) {
      window_[i] =
          ring ? ring + (first + i) % slots * size : track.data.data() + (first + i) * size;
    }
    if (!bypass_cache) {
      kernels().join(window_.data(), track.shape, target->to);
    } else if (!kernels().emit_joined(window_.data(), track.shape, target->to)) {
      Byte* stack = stack_memory_.scratch(count * size);
      kernels().join(window_.data(), track.shape, stack);
      write_out(target->to, stack, count * size, true);
    }
  }
}

void TrackReader::write_wanted(const TrackView& track, bool bypass_cache) {
  for (size_t i = 0; i < wanted_.size();) {
    const size_t frame = wanted_[i].frame;
    const bool is_near = position_ != kNowhere &&
                         (frame == position_ || (frame == position_ + 1 && track.has_link(frame)));
    if (!is_near) {
      const size_t key = track.key_at_or_before(frame);
      if (position_ == kNowhere || key > position_) {
        const size_t nearest = track.nearest_key(frame, key);
        if (family_of(track.key(nearest).tag) == Family::kPredicted) {
          i = write_predicted(track, nearest, i, bypass_cache);
          continue;
        }
        load_key(track, nearest);
      }
    }
    while (position_ < frame) apply_link(track, ++position_);
    while (position_ > frame) apply_link(track, position_--);
    write_out(wanted_[i++].to, current_, track.frame_size(), bypass_cache);
  }
}

// Writes the wanted frames from `first` on that links lead to from `key`. Returns the next.
size_t TrackReader::write_predicted(const TrackView& track, size_t key, size_t first,
                                    bool bypass_cache) {
  const RecordHeader header = track.key(key);
  records_.assign(1, PredictedKey::strips(header));
  outputs_.clear();
  for (; first < wanted_.size(); ++first) {
    const auto [frame, to] = wanted_[first];
    if (track.key_at_or_before(frame) != key) break;
    while (key + records_.size() <= frame) {
      const std::span<const Byte> link = track.link(key + records_.size());
      records_.push_back(link.empty() ? nullptr : parse_header(link.data(), 0).body);
    }
    outputs_.push_back({frame - key, to});
  }
  predicted_.decode(PredictedKey::picture(header), track.frame_size(), records_, outputs_,
                    bypass_cache, lookahead_);
  position_ = kNowhere;
  return first;
}

void TrackReader::load_key(const TrackView& track, size_t frame) {
  const RecordHeader key = track.key(frame);
  working_ = working_memory_.scratch(track.frame_size());
  lookahead_.fetch(12);
  with_kind(key.tag, [&]<class Kind>(Kind) {
    if constexpr (Kind::kFamily == Family::kChanges && Kind::kRole == Role::kKey) {
      current_ = Kind::decode(key, track.frame(), {working_, spare_memory_, lookahead_});
    }
  });
  lookahead_.fetch(8);
  position_ = frame;
}

void TrackReader::apply_link(const TrackView& track, size_t frame) {
  const std::span<const Byte> link = track.link(frame);
  const Byte *record = link.data(), *end = record + link.size();
  if (record == end) return;
  if (current_ != working_) std::memcpy(working_, current_, track.frame_size());
  current_ = working_;
  lookahead_.fetch(4);
  while (record != end) {
    const RecordHeader header = parse_header(record, 0);
    record = with_kind(header.tag, [&]<class Kind>(Kind) {
      if constexpr (Kind::kFamily == Family::kChanges && Kind::kRole == Role::kLink) {
        return Kind::apply(header, end, working_);
      }
      return end;
    });
  }
}

bool same_observation(const TrackView& a, size_t in_a, const TrackView& b, size_t in_b) {
  const size_t size = a.shape.count * a.frame_size() * (a.narrowing == Narrowing::kNone ? 1 : 4);
  ByteVector both(2 * size);
  const Target first{in_a, both.data()}, second{in_b, both.data() + size};
  TrackReader reader;
  reader.read(a, {&first, 1});
  reader.read(b, {&second, 1});
  return same_bytes(first.to, second.to, size);
}

}  // namespace fastframes
