// What a `DatasetWriter` appends to a buffer file. docs/file-format.md has the layout.
//
// An *entry* is a header, then frames and pieces as they came, and last a list of the runs that it
// publishes. A *piece* is the index and the rows of one chunk, and a *run* is a chain of pieces of
// one stream. The header is written twice: first as open, and again once the list is there. That
// second write publishes the entry, so a kill at any moment leaves all of it or none.
#pragma once

#include <array>

#include "kernels/kernels.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

// Each piece and each list is a run of blocks of its own.
inline constexpr Format kPieceFormat{{'P', 'C'}, 1, "piece"}, kListFormat{{'L', 'S'}, 1, "list"};

// What all entries up to some one add up to.
struct Published {
  uint64_t end = 0;  // where that one ends, or the saved buffer if there is none
  uint64_t steps = 0, episodes = 0;
  uint32_t mark = 0;  // the checksum of its list, which depends on all that came before
};

struct EntryHeader {
  static constexpr std::array<Byte, 8> kMagic{0x89, 'F', 'F', 'E', 'N', '\r', '\n', 0x1a};

  // Where the header after `end` is. It never spans two sectors, so it is written whole or not.
  static uint64_t place_after(uint64_t end) {
    constexpr uint64_t kSector = 512;
    return end % kSector + sizeof(EntryHeader) <= kSector ? end : end + -end % kSector;
  }

  // It holds only at one place, so that a copy of a header among the frames is none.
  uint32_t checksum_at(uint64_t offset) const {
    const uint32_t start = kernels().crc32c(0, reinterpret_cast<const Byte*>(&offset), 8);
    return kernels().crc32c(start, reinterpret_cast<const Byte*>(this), sizeof *this - 4);
  }
  bool is_open() const { return end == 0; }

  std::array<Byte, 8> magic = kMagic;
  // Only pieces lie between `index` and `list`, so that one read gets them too.
  uint64_t index = 0, list = 0, end = 0;
  uint64_t steps = 0, episodes = 0;
  uint32_t mark = 0;
  uint32_t checksum = 0;
};

static_assert(sizeof(EntryHeader) == 56);

// Where a piece is, and the checksum of its blocks. A size of 0 stands for none.
struct PiecePlace {
  uint64_t offset = 0, size = 0;
  uint32_t checksum = 0;

  void put(BlockWriter& out) const { out.put(offset), out.put(size), out.put(checksum); }
  static PiecePlace get(BlockReader& in) {
    return {in.get<uint64_t>(), in.get<uint64_t>(), in.get<uint32_t>()};
  }
};

struct PieceRun {
  Id stream = 0;
  PiecePlace last{};
  uint64_t steps = 0, episodes = 0;  // An episode counts where its first step is.
};

}  // namespace fastframes
