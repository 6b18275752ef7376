#include "snapshot/track_io.hpp"

#include "codec/fingerprint.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

constexpr unsigned kHasPlace = 8, kHasParts = 16, kVideoShift = 5;  // among the flags of a track

// Reads all but the data, and returns the flags that say where that is.
unsigned get_index(BlockReader& in, const LayoutFinder& finder, Track& track) {
  const uint32_t layout = get_layout(in, finder);
  const auto form = in.get<Byte>();
  const unsigned floats = form >> 1 & 3, video = form >> kVideoShift;
  const auto narrowing = static_cast<Narrowing>(video == 0 ? floats : 3 + video);
  expect_intact(
      video <= 3 && (video == 0 || floats == 0) && layout < finder.layouts(narrowing).size(),
      "a flag has an unknown value");
  const Layout& stored = finder.layouts(narrowing)[layout];
  track.reset({stored.shape, stored.row_size, narrowing, (form & 1) != 0});
  for (std::vector<uint32_t>* list : {&track.starts, &track.index}) {
    list->resize(in.expect(in.get<uint32_t>(), sizeof(uint32_t)));
    in.read(list->data(), list->size() * sizeof(uint32_t));
  }
  expect_intact(!(form & kHasParts) || form & kHasPlace, "a flag has an unknown value");
  return form & (kHasPlace | kHasParts);
}

void get_data(BlockReader& in, Track& track) {
  const size_t size = in.expect(in.get<uint32_t>(), 1);
  in.read(track.data.extend(size), size);
}

DataPlace get_place(BlockReader& in, unsigned flags, size_t size) {
  DataPlace place{in.get<uint64_t>(), {}, {}};
  const size_t parts = flags & kHasParts ? in.expect(in.get<uint32_t>(), 12) : 0;
  for (uint32_t before = 0; place.later_parts.size() < parts;) {
    const Part part{in.get<uint32_t>(), in.get<uint64_t>()};
    expect_intact(std::exchange(before, part.start) < part.start && part.start < size,
                  "a chunk's parts are out of order");
    place.later_parts.push_back(part);
  }
  const uint64_t end = in.frames_end();
  expect_intact(size >= Extent::kSmallest && size <= end, "a chunk lies outside the frames");
  each_part(place.offset, place.later_parts, 0, size, [&](size_t, size_t length, uint64_t offset) {
    expect_intact(offset <= end - length, "a chunk lies outside the frames");
  });
  place.checksums.resize(in.expect((size - 1) / Extent::kPieceBytes + 1, sizeof(uint32_t)));
  in.read(place.checksums.data(), place.checksums.size() * sizeof(uint32_t));
  for (auto kinds = in.get<Byte>(); kinds != 0; --kinds) {
    const auto tag = in.get<Byte>();
    expect_intact(tag < kTagCount, "a record has an unknown tag");
    place.records[tag] = in.get<uint32_t>();
  }
  return place;
}

// Reads the data that follows an index, and validates the track.
void get_rest(BlockReader& in, unsigned flags, size_t observations, Track& track) {
  if (flags & kHasPlace) {
    const size_t size = in.get<uint32_t>();
    const DataPlace place = get_place(in, flags, size);
    Byte* const data = track.data.extend(size);
    each_part(place.offset, place.later_parts, 0, size,
              [&](size_t start, size_t length, uint64_t offset) {
                in.read_frames(offset, data + start, length);
              });
    expect_intact(checksums_of(track.view()) == place.checksums, "some frames fail their checksum");
  } else {
    get_data(in, track);
  }
  track.view().validate(observations);
}

void put_place(BlockWriter& out, const DataPlace& place) {
  out.put(place.offset);
  if (!place.later_parts.empty()) out.put(static_cast<uint32_t>(place.later_parts.size()));
  for (const auto [start, offset] : place.later_parts) out.put(start), out.put(offset);
  out.write(place.checksums.data(), place.checksums.size() * sizeof(uint32_t));
  const auto unused = std::count(place.records.begin(), place.records.end(), 0u);
  out.put(static_cast<Byte>(std::ssize(place.records) - unused));
  for (Byte tag = 0; tag < kTagCount; ++tag) {
    if (place.records[tag] == 0) continue;
    out.put(tag);
    out.put(place.records[tag]);
  }
}

}  // namespace

void put_flags(BlockWriter& out, const Rows& rows, Id id) {
  out.put(rows[id].flags);
  if (rows[id].flags & Row::kDiscounted) out.put(rows.discount(id));
}

RowFlags get_flags(BlockReader& in) {
  const auto flags = in.get<Byte>();
  expect_intact(flags <= Row::kAllFlags, "a row has an unknown flag");
  const float discount = flags & Row::kDiscounted ? in.get<float>() : 1;
  expect_intact(discount >= 0 && discount <= 1, "a discount is out of range");
  return {flags, discount};
}

void get_column(BlockReader& in, const Columns::Column& column, const InputFile* file, Byte* stored,
                ByteVector& memory) {
  if (!column.is_in_file) return in.read(stored + column.offset, column.size);
  ValueInFile value{file, in.offset(), in.left_in_block(), 0};
  Byte* const bytes = memory.scratch(column.size);
  in.read(bytes, column.size);
  value.fingerprint = fingerprint({bytes, column.size});
  store(stored + column.offset, value);
}

void put_layout(BlockWriter& out, StackShape shape) {
  out.put(static_cast<uint32_t>(shape.outer));
  out.put(static_cast<uint32_t>(shape.count));
}

void put_track(BlockWriter& out, const TrackView& track, const DataPlace* place) {
  put_layout(out, track.shape);
  const auto narrowing = static_cast<unsigned>(track.narrowing);
  out.put(static_cast<Byte>(
      track.plain | (is_video(track.narrowing) ? (narrowing - 3) << kVideoShift : narrowing << 1) |
      (place ? kHasPlace : 0) | (place && !place->later_parts.empty() ? kHasParts : 0)));
  for (const Words& list : {track.starts, track.index}) {
    out.put(static_cast<uint32_t>(list.size()));
    out.write(list.data, list.nbytes());
  }
  out.put(static_cast<uint32_t>(track.data.size()));
  place ? put_place(out, *place) : out.write(track.data.data(), track.data.size());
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
  get_rest(in, get_index(in, finder, track), observations, track);
}

TrackView get_track_in_file(BlockReader& in, const LayoutFinder& finder, size_t observations,
                            const std::shared_ptr<const InputFile>& file, Track& track,
                            std::shared_ptr<const Extent>& extent) {
  const unsigned flags = get_index(in, finder, track);
  if (!(flags & kHasPlace) || track.shape.count * track.frame_size() < InputFile::kSmallestLeft) {
    get_rest(in, flags, observations, track);
    return track.view();
  }
  const size_t size = in.get<uint32_t>();
  DataPlace place = get_place(in, flags, size);
  TrackView view = track.view();
  view.data = {file->mapping().at(place.offset), size};
  view.validate_index(observations);

  const auto made = std::make_shared<Extent>();
  made->data = view.data.data();
  made->offset = place.offset;
  made->checksums = std::move(place.checksums);
  made->records = place.records;
  made->file = file;
  made->later_parts = std::move(place.later_parts);
  made->marks = std::vector<std::atomic<uint32_t>>(view.frame_count(observations));
  made->unmarked = made->marks.size();
  view.extent = (extent = made).get();
  return view;
}

}  // namespace fastframes
