#pragma once

#include <set>

#include "growth/entries.hpp"
#include "replay/store/field_order.hpp"
#include "replay/store/store.hpp"

namespace fastframes {

// Reads runs of pieces into a packet that a store can take as it is. Throws FormatError.
class RunReader {
 public:
  // Where a run's pieces and frames may lie.
  struct Room {
    uint64_t start, end;
    uint64_t read_from;  // From here to `end`, the bytes are in memory already.
    const Byte* bytes;
    std::shared_ptr<const InputFile> file;  // if frames and large columns are to stay there
  };
  // How much the packet holds.
  struct Size {
    size_t chunks, steps;
  };

  // All of them must outlive it.
  RunReader(int descriptor, const Store& receiver, const FieldOrder& order, Packet& packet,
            std::set<std::string>& texts);

  // Returns the bytes of its pieces, which must be at most `most_bytes`.
  uint64_t read(const PieceRun& run, Id stream, const Room& room, uint64_t most_bytes);

  Size size() const { return {packet_.chunks.size(), packet_.steps.size()}; }
  void go_back(Size size) noexcept;

 private:
  BlockReader open(const PiecePlace& place, const Room& room);
  void read_piece(BlockReader& in, const PiecePlace& place, Id stream, const Room& room);

  const int descriptor_;
  const Store& store_;
  const FieldOrder& order_;
  Packet& packet_;
  std::set<std::string>& texts_;
  std::optional<Columns> columns_;
  std::vector<PiecePlace> chain_;
  Track track_;
  ByteVector piece_memory_, value_memory_;
};

}  // namespace fastframes
