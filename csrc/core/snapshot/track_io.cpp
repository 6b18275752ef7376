#include "snapshot/track_io.hpp"

#include "support/errors.hpp"

namespace fastframes {

void put_layout(BlockWriter& out, StackShape shape) {
  out.put(static_cast<uint32_t>(shape.outer));
  out.put(static_cast<uint32_t>(shape.count));
}

void put_track(BlockWriter& out, const TrackView& track) {
  put_layout(out, track.shape);
  out.put(static_cast<Byte>(track.plain | static_cast<unsigned>(track.narrowing) << 1));
  for (const Words& list : {track.starts, track.index}) {
    out.put(static_cast<uint32_t>(list.size()));
    out.write(list.data, list.nbytes());
  }
  out.put(static_cast<uint32_t>(track.data.size()));
  out.write(track.data.data(), track.data.size());
}

uint32_t get_layout(BlockReader& in, const LayoutFinder& finder) {
  const size_t outer = in.get<uint32_t>(), count = in.get<uint32_t>();
  for (uint32_t i = 0; i < finder.layouts().size(); ++i) {
    const StackShape shape = finder.layouts()[i].shape;
    if (shape.outer == outer && shape.count == count) return i;
  }
  refuse_damaged("a stack's layout does not fit its shape");
}

void get_track(BlockReader& in, const LayoutFinder& finder, size_t observations, Track& track) {
  const uint32_t layout = get_layout(in, finder);
  const auto form = in.get<Byte>();
  const auto narrowing = static_cast<Narrowing>(form >> 1);
  const bool narrowed = narrowing != Narrowing::kNone;
  expect_intact(narrowing <= Narrowing::kWholeNumber && (!narrowed || finder.can_narrow()),
                "a flag has an unknown value");
  const Layout& stored = finder.layouts(narrowed)[layout];
  track.reset({stored.shape, stored.row_size, narrowing, (form & 1) != 0});
  for (std::vector<uint32_t>* list : {&track.starts, &track.index}) {
    list->resize(in.expect(in.get<uint32_t>(), sizeof(uint32_t)));
    in.read(list->data(), list->size() * sizeof(uint32_t));
  }
  const size_t size = in.expect(in.get<uint32_t>(), 1);
  in.read(track.data.extend(size), size);
  track.view().validate(observations);
}

}  // namespace fastframes
