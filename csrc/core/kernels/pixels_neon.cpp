#include <arm_neon.h>

#include "kernels/pixels_loops.hpp"

namespace fastframes::neon {
namespace {

struct Pixels {
  using Bytes = uint8x16_t;
  using Floats = float32x4_t;

  static Bytes bytes(Byte value) { return vdupq_n_u8(value); }
  static Bytes blend(Bytes a, Bytes b, Bytes mask) { return vbslq_u8(mask, b, a); }
  static Bytes shuffled(const Byte* low, Bytes order) { return vqtbl1q_u8(vld1q_u8(low), order); }
  static void scaled(Bytes bytes, Scale scale, Floats* to) {
    const uint8x16_t times = vdupq_n_u8(static_cast<Byte>(scale.times));
    of_words(vreinterpretq_u8_u16(vmull_u8(vget_low_u8(bytes), vget_low_u8(times))), to);
    of_words(vreinterpretq_u8_u16(vmull_high_u8(bytes, times)), to + 2);
    for (size_t i = 0; i < 4; ++i) to[i] = vmulq_n_f32(to[i], scale.factor);
  }
  static void of_words(Bytes bytes, Floats* to) {
    const uint16x8_t words = vreinterpretq_u16_u8(bytes);
    to[0] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
    to[1] = vcvtq_f32_u32(vmovl_high_u16(words));
  }
  static Bytes float16s(Floats a, Floats b) {
    return vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(a), b));
  }
  template <bool MayBeNan>
  static Bytes bfloat16s(Floats a, Floats b) {
    return vreinterpretq_u8_u16(
        vuzp2q_u16(vreinterpretq_u16_u32(rounded_to_bfloat16<MayBeNan, uint32x4_t>(a)),
                   vreinterpretq_u16_u32(rounded_to_bfloat16<MayBeNan, uint32x4_t>(b))));
  }
  // Arm cores notice a run of whole-line stores and bypass the cache by themselves.
  template <class Vector>
  static void stream(Byte* to, Vector vector) {
    put_vector(to, vector);
  }
};

}  // namespace
}  // namespace fastframes::neon

constinit const fastframes::PixelKernels fastframes::kNeonPixels{copy<neon::Pixels>,
                                                                 convert<neon::Pixels>};
