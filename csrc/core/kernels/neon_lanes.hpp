// NEON's loads, stores and shuffles, in the form that weave.hpp asks for.
#pragma once

#include <arm_neon.h>

#include "kernels/weave.hpp"

namespace fastframes {
namespace {

struct NeonLanes {
  using Vector = uint8x16_t;

  static Vector load(const Byte* from) { return vld1q_u8(from); }
  static void store(Byte* to, Vector vector) { vst1q_u8(to, vector); }
  static Vector gather(const Byte* from, size_t) { return load(from); }
  static Vector shuffle(Vector vector, const Byte* order) {
    return vqtbl1q_u8(vector, load(order));
  }

  // Arm cores notice a run of whole-line stores and bypass the cache by themselves.
  template <bool Bypass, size_t Count>
  [[gnu::always_inline]] static void scatter(Byte* to, const Vector (&vectors)[Count]) {
#pragma GCC unroll 16
    for (size_t i = 0; i < Count; ++i) store(to + 16 * i, vectors[i]);
  }

  template <size_t Count>
  [[gnu::always_inline]] static void deal(const Vector (&woven)[Count], Vector (&apart)[Count]) {
    deal_by_table<NeonLanes>(woven, apart);
  }

  template <size_t Count>
  [[gnu::always_inline]] static void collect(const Vector (&apart)[Count], Vector (&woven)[Count]) {
    collect_by_table<NeonLanes>(apart, woven);
  }
};

}  // namespace
}  // namespace fastframes
