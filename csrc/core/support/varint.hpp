// Numbers in as few bytes as they need (LEB128). For bytes that this process wrote itself.
#pragma once

#include "support/bytes.hpp"

namespace fastframes {

inline size_t varint_size(uint64_t value) {
  return (static_cast<size_t>(std::bit_width(value | 1)) + 6) / 7;
}

// These move the pointer on.
inline void put_varint(Byte*& to, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<Byte>(value | 0x80);
  *to++ = static_cast<Byte>(value);
}

inline uint64_t get_varint(const Byte*& from) {
  uint64_t value = *from & 0x7fu;
  for (int shift = 7; *from++ >= 0x80; shift += 7) value |= uint64_t{*from & 0x7fu} << shift;
  return value;
}

}  // namespace fastframes
