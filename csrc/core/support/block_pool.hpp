#pragma once

#include <vector>

#include "support/bytes.hpp"

namespace fastframes {

// Page-aligned memory straight from the system, on huge pages where it is large enough.
class Block {
 public:
  static constexpr size_t kHugePage = size_t{2} << 20;

  explicit Block(size_t size);  // Throws std::bad_alloc.
  Block(Block&& other) noexcept;
  Block& operator=(Block&& other) noexcept;
  ~Block();

  Byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  Byte* data_ = nullptr;
  size_t size_ = 0;
};

// Recycles output memory, since faulting in fresh pages costs more than decoding into them. Idle
// blocks are bounded in number and size, and go when later requests pass them over. Not thread
// safe.
class BlockPool {
 public:
  // Below this, malloc recycles as well.
  static constexpr size_t kSmallest = size_t{96} << 10;

  BlockPool() { idle_.reserve(kMaxIdleBlocks + 1); }

  Block take(size_t size);
  void give_back(Block block) noexcept;

 private:
  static constexpr size_t kMaxIdleBlocks = 32;
  static constexpr size_t kMaxIdleBytes = size_t{512} << 20;
  static constexpr uint64_t kMaxIdleRequests = 256;

  struct Idle {
    Block block;
    uint64_t since;
  };

  size_t idle_bytes() const;

  std::vector<Idle> idle_;  // oldest first
  uint64_t requests_ = 0;
};

}  // namespace fastframes
