// The byte product of Arm's dot-product extension.
#pragma once

#include "neon.h"

namespace stapes {
namespace {

template <bool Signed>
struct ByteProduct : ByteLanes {
  static constexpr int rows = 5, limit = 127, offset = Signed ? 0 : 128;

  static STAPES_INLINE Sum add(Sum sum, uint8x16_t a, uint8x16_t w) {
    if constexpr (Signed) return vdotq_s32(sum, vreinterpretq_s8_u8(a), vreinterpretq_s8_u8(w));
    else return vreinterpretq_s32_u32(vdotq_u32(vreinterpretq_u32_s32(sum), a, w));
  }
};

}  // namespace
}  // namespace stapes
