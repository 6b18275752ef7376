#include "codec/track.hpp"

namespace fastframes {

Track::Track(const Layout& layout, Codec codec, Narrowing narrowed)
    : TrackForm{layout.shape, layout.row_size, narrowed} {
  // Below this, a frame's index entry and header cost about what compression could save.
  constexpr size_t kSmallestCompressed = 128;
  plain = codec == Codec::kNone || frame_size() < kSmallestCompressed;
}

void Track::reset(const TrackForm& form) noexcept {
  static_cast<TrackForm&>(*this) = form;
  data.truncate(0);
  index.clear();
  starts.clear();
}

void Track::truncate(size_t observations) noexcept {
  const TrackView track = view();
  const size_t frames = track.frame_count(observations);
  const bool all_slid = track.start(observations - 1) == observations - 1;
  data.truncate(track.bytes_of(frames));
  if (!plain) index.resize(frames);
  starts.resize(all_slid ? 0 : observations);
}

bool Track::can_be_simplified() const {
  const size_t size = frame_size(), frames = index.size();
  if (plain || data.size() != frames * (size + 1)) return false;
  for (size_t i = 0; i < frames; ++i) {
    if (index[i] != (i * (size + 1) | TrackView::kKey) || view().key(i).tag != Tag::kBare)
      return false;
  }
  return true;
}

void Track::simplify() {
  if (!can_be_simplified()) return;
  const TrackView track = view();
  const size_t size = frame_size(), frames = index.size();
  ByteVector bare(frames * size);  // Not in place, since a reader may share the data.
  for (size_t i = 0; i < frames; ++i) copy_value(bare.data() + i * size, track.key(i).body, size);
  data = std::move(bare);
  index.clear();
  plain = true;
}

}  // namespace fastframes
