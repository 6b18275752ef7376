#include "codec/fingerprint.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "kernels/kernels.hpp"
#include "support/random.hpp"

namespace fastframes {
namespace {

constexpr size_t kBlock = 2048;

alignas(64) const auto kKey = [] {
  std::random_device system;
  Random random{uint64_t{system()} << 32 | system()};
  std::array<Byte, kBlock> key;
  for (size_t at = 0; at < kBlock; at += 8) store(&key[at], random.next());
  return key;
}();

}  // namespace

uint32_t fingerprint(std::span<const Byte> bytes) {
  const auto keyed_sum = kernels().keyed_sum;
  uint64_t hash = 0;
  for (size_t at = 0; at < bytes.size(); at += kBlock) {
    const size_t size = std::min(kBlock, bytes.size() - at);
    hash = Random{hash + keyed_sum(bytes.data() + at, size, kKey.data())}.next();
  }
  return std::max(static_cast<uint32_t>(hash), uint32_t{1});
}

}  // namespace fastframes
