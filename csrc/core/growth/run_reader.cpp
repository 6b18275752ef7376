#include "growth/run_reader.hpp"

#include "snapshot/track_io.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace fastframes {

RunReader::RunReader(int descriptor, const Store& receiver, const FieldOrder& order, Packet& packet,
                     std::set<std::string>& texts)
    : descriptor_(descriptor), store_(receiver), order_(order), packet_(packet), texts_(texts) {}

BlockReader RunReader::open(const PiecePlace& place, const Room& room) {
  const Byte* bytes;
  if (place.offset >= room.read_from) {
    bytes = room.bytes + (place.offset - room.read_from);
  } else {
    Byte* const memory = piece_memory_.scratch(place.size);
    const size_t size = read_file_at(descriptor_, place.offset, {memory, place.size});
    expect_intact(size == place.size, "it is cut short");
    bytes = memory;
  }
  BlockReader in({bytes, place.size}, kPieceFormat);
  in.lie_in_file(place.offset, [descriptor = descriptor_](uint64_t offset, Byte* to, size_t size) {
    return read_file_at(descriptor, offset, {to, size});
  });
  return in;
}

// Each piece names the one before it, so the chain is first walked back to its start.
uint64_t RunReader::read(const PieceRun& run, Id stream, const Room& room, uint64_t most_bytes) {
  if (!columns_) columns_.emplace(store_.config().columns, room.file != nullptr);
  const size_t first = packet_.steps.size();
  uint64_t bytes = 0, end = room.end;
  chain_.clear();
  for (PiecePlace place = run.last;;) {
    expect_intact(room.start <= place.offset && place.offset < end &&
                      place.size <= end - place.offset && (bytes += place.size) <= most_bytes,
                  "a piece of an episode is out of its place");
    BlockReader in = open(place, room);
    const PiecePlace previous = PiecePlace::get(in);
    if (previous.size == 0) {
      read_piece(in, place, stream, room);
      break;
    }
    chain_.push_back(place);
    end = std::exchange(place, previous).offset;
  }
  for (; !chain_.empty(); chain_.pop_back()) {
    BlockReader in = open(chain_.back(), room);
    PiecePlace::get(in);
    read_piece(in, chain_.back(), stream, room);
  }
  expect_intact(packet_.steps.size() - first == run.steps, "an episode has lost or gained steps");
  return bytes;
}

void RunReader::read_piece(BlockReader& in, const PiecePlace& place, Id stream, const Room& room) {
  const auto steps = in.get<uint32_t>();
  expect_intact(steps != 0 && steps <= Chunk::kMaxSteps,
                "a chunk has an impossible number of steps");
  for (size_t left = in.expect(in.get<uint64_t>(), 8); left != 0; --left)
    texts_.insert(in.get_text());

  const size_t first = packet_.tracks.size();
  packet_.tracks.resize(first + order_.observations.size());
  packet_.extents.resize(packet_.tracks.size());
  for (const size_t f : order_.observations) {
    const LayoutFinder& finder = store_.finders()[f];
    if (!room.file) get_track(in, finder, steps + size_t{1}, track_);
    packet_.tracks[first + f] =
        packet_.memory.pack(room.file ? get_track_in_file(in, finder, steps + size_t{1}, room.file,
                                                          track_, packet_.extents[first + f])
                                      : track_.view());
  }

  const auto chunk = static_cast<uint32_t>(packet_.chunks.size());
  packet_.chunks.push_back({stream, steps});
  in.expect(steps, 1 + columns_->nbytes());
  for (std::uint16_t step = 0; step < steps; ++step) {
    const auto [flags, discount] = get_flags(in);
    packet_.steps.push_back({chunk, step, flags, discount});
    Byte* const stored = packet_.columns.extend(columns_->stored_bytes());
    for (const size_t c : order_.columns) {
      get_column(in, columns_->all()[c], room.file.get(), stored, value_memory_);
    }
  }
  expect_intact(in.finish() == place.checksum,
                "a piece of an episode is not the one that was written");
  if (columns_->bytes_in_file() != 0) packet_.files.insert(room.file);
}

void RunReader::go_back(Size size) noexcept {
  packet_.chunks.resize(size.chunks);
  packet_.tracks.resize(size.chunks * order_.observations.size());
  packet_.extents.resize(packet_.tracks.size());
  packet_.steps.resize(size.steps);
  packet_.columns.truncate(columns_ ? size.steps * columns_->stored_bytes() : 0);
}

}  // namespace fastframes
