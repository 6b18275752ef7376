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
  static Floats floats(float value) { return vdupq_n_f32(value); }
  static Floats from_bytes(const Byte* from) {
    return of_words(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from)))));
  }
  static Floats from_words(const Byte* from) { return of_words(vcreate_u16(load<uint64_t>(from))); }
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
  static void stream(Byte* to, Vector vector) { put_vector(to, vector); }

 private:
  static Floats of_words(uint16x4_t words) { return vcvtq_f32_u32(vmovl_u16(words)); }
};

}  // namespace
}  // namespace fastframes::neon

constinit const fastframes::PixelKernels fastframes::kNeonPixels{
    copy<neon::Pixels>, convert<neon::Pixels>};
