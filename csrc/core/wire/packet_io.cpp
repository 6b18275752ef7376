// A checksum shows only that a packet is as it was written, so nothing in it is trusted.
#include "wire/packet_io.hpp"

#include <cmath>
#include <unordered_map>

#include "replay/senders.hpp"
#include "snapshot/track_io.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

class BodyReader {
 public:
  BodyReader(BlockReader& in, const Store& receiver, const FieldOrder& order, Packet& packet)
      : in_(in), store_(receiver), order_(order), packet_(packet) {
    size_t offset = 0;
    for (const Field& column : store_.config().columns) {
      offsets_.push_back(std::exchange(offset, offset + column.size));
    }
  }

  void run() {
    const size_t column_bytes = store_.rows().columns().nbytes();
    const size_t count = in_.expect(packet_.header.steps, 5 + column_bytes);
    const bool has_priorities = in_.get_bool();
    packet_.steps.reserve(count);
    packet_.columns = ByteVector(count * column_bytes);
    packet_.priorities.assign(count, Packet::kNoPriority);
    for (size_t i = 0; i < count; ++i) {
      get_step(packet_.columns.data() + i * column_bytes);
      if (!has_priorities) continue;
      const double priority = packet_.priorities[i] = in_.get<double>();
      expect_intact(!(priority < 0) && !std::isinf(priority), "a priority is out of range");
    }
    for (uint32_t chunk = 0; chunk < next_steps_.size(); ++chunk) {
      expect_intact(is_complete(chunk), "a chunk has more steps than rows");
    }
  }

 private:
  bool is_complete(uint32_t chunk) const {
    return next_steps_[chunk] == packet_.chunks[chunk].steps;
  }

  void get_chunk(uint32_t number) {
    const Packet::Chunk chunk{in_.get<Id>(), in_.get<uint32_t>()};
    expect_intact(chunk.stream >= 0, "a stream is negative");
    expect_intact(chunk.steps != 0 && chunk.steps <= Chunk::kMaxSteps,
                  "a chunk has an impossible number of steps");
    const auto [newest, is_first] = newest_.try_emplace(chunk.stream, number);
    expect_intact(is_first || is_complete(newest->second), "two chunks of a stream overlap");
    newest->second = number;
    const size_t first = packet_.tracks.size();
    packet_.tracks.resize(first + order_.observations.size());
    for (const size_t f : order_.observations) {
      get_track(in_, store_.finders()[f], chunk.steps + size_t{1}, track_);
      track_.simplify();
      packet_.tracks[first + f] = packet_.memory.pack(track_.view());
    }
    packet_.chunks.push_back(chunk);
    next_steps_.push_back(0);
  }

  void get_step(Byte* columns) {
    const auto chunk = in_.get<uint32_t>();
    if (chunk == next_steps_.size()) get_chunk(chunk);
    expect_intact(chunk < next_steps_.size() && !is_complete(chunk),
                  "a row has no place in a chunk");
    const auto [flags, discount] = get_flags(in_);
    packet_.steps.push_back({chunk, next_steps_[chunk]++, flags, discount});
    for (const size_t c : order_.columns) {
      in_.read(columns + offsets_[c], store_.config().columns[c].size);
    }
  }

  BlockReader& in_;
  const Store& store_;
  const FieldOrder& order_;
  Packet& packet_;
  Track track_;                              // the one being read
  std::vector<size_t> offsets_;              // of each column in a row
  std::vector<std::uint16_t> next_steps_;    // per chunk
  std::unordered_map<Id, uint32_t> newest_;  // each stream's chunk
};

}  // namespace

void put_packet_header(BlockWriter& out, const PacketHeader& header, const std::string& fields) {
  out.put(header.writer);
  out.put(header.number);
  out.put<uint64_t>(header.steps);
  out.put_text(fields);
}

void put_packet_body(BlockWriter& out, const Store& store, std::span<const double> priorities) {
  const Rows& rows = store.rows();
  const bool has_priorities = std::any_of(priorities.begin(), priorities.end(),
                                          [](double priority) { return !std::isnan(priority); });
  out.put<Byte>(has_priorities);
  std::vector<uint32_t> numbers(store.chunks().slot_count());
  uint32_t written = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[rows.first() + static_cast<Id>(i)];
    if (row.step == 0) numbers[row.chunk] = written++;
    out.put(numbers[row.chunk]);
    if (row.step == 0) {
      const ChunkView chunk = store.chunks()[row.chunk];
      out.put(chunk.stream);
      out.put(chunk.steps);
      for (size_t f = 0; f < store.finders().size(); ++f) put_track(out, chunk.track(f));
    }
    put_flags(out, rows, rows.first() + static_cast<Id>(i));
    out.write(rows.stored(row), rows.columns().nbytes());
    if (has_priorities) out.put(priorities[i]);
  }
}

PacketHeader get_packet_header(BlockReader& in, std::string& fields) {
  const PacketHeader header{in.get<uint64_t>(), in.get<uint64_t>(),
                            in.expect(in.get<uint64_t>(), 5)};
  expect_intact(header.number < Sender::kMaxNumber, "its number is out of range");
  expect_intact(header.steps <= kMaxStepsPerCall, "it has too many steps");
  fields = in.get_text();
  if (header.steps == 0) in.finish();
  return header;
}

Packet get_packet_body(BlockReader& in, const PacketHeader& header, const Store& receiver,
                       const FieldOrder& order) {
  Packet packet;
  packet.header = header;
  if (header.steps == 0) return packet;
  BodyReader(in, receiver, order, packet).run();
  in.finish();
  return packet;
}

}  // namespace fastframes
