#include "codec/packed_track.hpp"

#include "codec/extent.hpp"
#include "support/varint.hpp"

namespace fastframes {
namespace {

constexpr unsigned kIsPlain = 1, kIsStacked = 2, kHasStarts = 4, kHasExtent = 8, kFlagBits = 4;

template <class Put>
void each_header_number(const TrackView& track, Put put) {
  const bool is_stacked = track.shape.outer != 1 || track.shape.count != 1;
  put((track.plain ? kIsPlain : 0) | (is_stacked ? kIsStacked : 0) |
      (track.starts.empty() ? 0 : kHasStarts) | (track.extent ? kHasExtent : 0) |
      static_cast<unsigned>(track.narrowing) << kFlagBits);
  if (is_stacked) {
    put(track.shape.outer);
    put(track.shape.count);
  }
  put(track.shape.inner);
  if (track.plain) {
    put(track.data.size() / std::max<size_t>(track.frame_size(), 1));
    if (is_video(track.narrowing)) put(track.row_size);
  } else {
    put(track.index.size());
    put(track.row_size);
    put(track.data.size());
  }
  if (!track.starts.empty()) put(track.starts.size());
}

}  // namespace

size_t packed_size(const TrackView& track) {
  const size_t whole = whole_packed_size(track);
  return track.extent ? whole - track.data.size() + sizeof(Extent*) : whole;
}

size_t whole_packed_size(const TrackView& track) {
  size_t size = track.starts.nbytes() + track.index.nbytes() + track.data.size();
  each_header_number(track, [&](uint64_t number) { size += varint_size(number); });
  return size;
}

Byte* pack_track(const TrackView& track, Byte* to) {
  each_header_number(track, [&](uint64_t number) { put_varint(to, number); });
  for (const Words& words : {track.starts, track.index}) {
    copy_value(to, words.data, words.nbytes());
    to += words.nbytes();
  }
  if (track.extent) {
    store(to, track.extent);
    return to + sizeof(Extent*);
  }
  copy_value(to, track.data.data(), track.data.size());
  return to + track.data.size();
}

TrackView packed_view(const Byte* packed) {
  const auto next = [&] { return static_cast<size_t>(get_varint(packed)); };
  const size_t flags = next();
  TrackView track;
  track.plain = flags & kIsPlain;
  track.narrowing = static_cast<Narrowing>(flags >> kFlagBits);
  track.shape.outer = flags & kIsStacked ? next() : 1;
  track.shape.count = flags & kIsStacked ? next() : 1;
  track.shape.inner = next();
  const size_t frames = next();
  track.row_size = track.plain && !is_video(track.narrowing) ? 0 : next();
  const size_t size = track.plain ? frames * track.frame_size() : next();
  const size_t starts = flags & kHasStarts ? next() : 0;
  track.starts = {packed, starts};
  track.index = {packed + track.starts.nbytes(), track.plain ? 0 : frames};
  const Byte* rest = track.index.data + track.index.nbytes();
  if (flags & kHasExtent) track.extent = load<const Extent*>(rest);
  track.data = {track.extent ? track.extent->data : rest, size};
  return track;
}

// Blocks grow, so that a few tracks take little memory and many take few allocations.
Byte* HeldBytes::allocate(size_t size) {
  if (blocks_.empty() || used_ + size > blocks_.back().size()) {
    blocks_.emplace_back(std::max(size, size_t{1024} << std::min<size_t>(blocks_.size(), 6)));
    used_ = 0;
  }
  return blocks_.back().data() + std::exchange(used_, used_ + size);
}

const Byte* HeldBytes::pack(const TrackView& track) {
  Byte* packed = allocate(packed_size(track));
  pack_track(track, packed);
  return packed;
}

Words HeldBytes::copy(Words words) {
  if (words.empty()) return {};
  Byte* to = allocate(words.nbytes());
  copy_value(to, words.data, words.nbytes());
  return {to, words.size()};
}

}  // namespace fastframes
