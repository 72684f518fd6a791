// The vector of 64-bit Arm. portable.h describes the interface.
#pragma once

#include <arm_neon.h>

#include "../common.h"

namespace stapes {
namespace {

struct Vec {
  static constexpr int lanes = 4, tile_vectors = 4, tile_rows = 5;
  float32x4_t raw;

  static STAPES_INLINE Vec splat(float x) { return {vdupq_n_f32(x)}; }
  static STAPES_INLINE Vec load(const float* p) { return {vld1q_f32(p)}; }
  static STAPES_INLINE Vec load(const uint16_t* bf16) {
    return {vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(bf16), 16))};
  }
};

STAPES_INLINE void store(float* p, Vec a) { vst1q_f32(p, a.raw); }
STAPES_INLINE Vec operator+(Vec a, Vec b) { return {vaddq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec operator-(Vec a, Vec b) { return {vsubq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec operator*(Vec a, Vec b) { return {vmulq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec operator/(Vec a, Vec b) { return {vdivq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {vfmaq_f32(c.raw, a.raw, b.raw)}; }
STAPES_INLINE Vec maximum(Vec a, Vec b) { return {vmaxnmq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec minimum(Vec a, Vec b) { return {vminnmq_f32(a.raw, b.raw)}; }
STAPES_INLINE Vec magnitude(Vec a) { return {vabsq_f32(a.raw)}; }
STAPES_INLINE Vec round_nearest(Vec a) { return {vrndnq_f32(a.raw)}; }
STAPES_INLINE Vec scale_by_power(Vec a, Vec power) {
  const int32x4_t exponent = vshlq_n_s32(vcvtq_s32_f32(power.raw), 23);
  return {vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(a.raw), exponent))};
}
STAPES_INLINE float reduce_sum(Vec a) { return vaddvq_f32(a.raw); }
STAPES_INLINE float reduce_max(Vec a) { return vmaxnmvq_f32(a.raw); }

STAPES_INLINE Vec hadamard(Vec a) {
  static constexpr float odd[] = {1, -1, 1, -1}, high[] = {1, 1, -1, -1};
  const float32x4_t x = vfmaq_f32(vrev64q_f32(a.raw), a.raw, vld1q_f32(odd));
  return {vfmaq_f32(vextq_f32(x, x, 2), x, vld1q_f32(high))};
}

template <bool Signed>
STAPES_INLINE void store_bytes(uint8_t* p, const Vec (&x)[4]) {
  const auto whole = [&](int i) { return vreinterpretq_u16_s32(vcvtnq_s32_f32(x[i].raw)); };
  const uint8x16_t low = vreinterpretq_u8_u16(vuzp1q_u16(whole(0), whole(1)));
  const uint8x16_t high = vreinterpretq_u8_u16(vuzp1q_u16(whole(2), whole(3)));
  vst1q_u8(p, vuzp1q_u8(low, high));
}

// What the byte products with and without the dot-product extension have in common. Both sides of an
// Arm product have one signedness, so unsigned activations meet shifted weights.
struct ByteLanes {
  using Item = uint8_t;
  using Sum = int32x4_t;

  static STAPES_INLINE Sum start(int32_t x) { return vdupq_n_s32(x); }
  static STAPES_INLINE uint8x16_t activations(const uint8_t* p) {
    return vreinterpretq_u8_u32(vdupq_n_u32(read<uint32_t>(p)));
  }
  static STAPES_INLINE uint8x16_t weights(const uint8_t* p) { return vld1q_u8(p); }
  static STAPES_INLINE Vec finish(Sum sum) { return {vcvtq_f32_s32(sum)}; }

  static STAPES_INLINE Sum lanes(const uint8_t* p) { return vreinterpretq_s32_u8(weights(p)); }
  static STAPES_INLINE Sum shifted(Sum x, int left) { return left ? vshlq_s32(x, start(left)) : x; }
  static STAPES_INLINE Sum masked(Sum x, int32_t mask) { return vandq_s32(x, start(mask)); }
  static STAPES_INLINE Sum merged(Sum x, Sum y) { return vorrq_s32(x, y); }
  static STAPES_INLINE uint8x16_t bytes(Sum x) { return vreinterpretq_u8_s32(x); }
};

}  // namespace
}  // namespace stapes
