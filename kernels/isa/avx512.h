// The vector of AVX-512 F, BW, DQ and VL. portable.h describes the interface.
#pragma once

#include "x86.h"

namespace stapes {
namespace {

struct Vec {
  static constexpr int lanes = 16, tile_vectors = 4, tile_rows = 6;
  __m512 raw;

  static STAPES_INLINE Vec splat(float x) { return {_mm512_set1_ps(x)}; }
  static STAPES_INLINE Vec load(const float* p) { return {_mm512_loadu_ps(p)}; }
  static STAPES_INLINE Vec load(const uint16_t* bf16) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bf16));
    return {_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16))};
  }
};

STAPES_INLINE void store(float* p, Vec a) { _mm512_storeu_ps(p, a.raw); }
STAPES_INLINE Vec operator+(Vec a, Vec b) { return {_mm512_add_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator-(Vec a, Vec b) { return {_mm512_sub_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator*(Vec a, Vec b) { return {_mm512_mul_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator/(Vec a, Vec b) { return {_mm512_div_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {_mm512_fmadd_ps(a.raw, b.raw, c.raw)}; }
STAPES_INLINE Vec maximum(Vec a, Vec b) { return {_mm512_max_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec minimum(Vec a, Vec b) { return {_mm512_min_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec magnitude(Vec a) { return {_mm512_abs_ps(a.raw)}; }
STAPES_INLINE Vec round_nearest(Vec a) { return {_mm512_roundscale_ps(a.raw, _MM_FROUND_NO_EXC)}; }
STAPES_INLINE Vec scale_by_power(Vec a, Vec power) { return {_mm512_scalef_ps(a.raw, power.raw)}; }
STAPES_INLINE float reduce_sum(Vec a) { return _mm512_reduce_add_ps(a.raw); }
STAPES_INLINE float reduce_max(Vec a) { return _mm512_reduce_max_ps(a.raw); }

STAPES_INLINE Vec hadamard(Vec a) {
  const auto butterfly = [](__m512 x, __m512 partner, __mmask16 second) {
    const __m512 signs = _mm512_mask_blend_ps(second, _mm512_set1_ps(1), _mm512_set1_ps(-1));
    return _mm512_fmadd_ps(x, signs, partner);
  };
  __m512 x = a.raw;
  x = butterfly(x, _mm512_permute_ps(x, 0xb1), 0xaaaa);
  x = butterfly(x, _mm512_permute_ps(x, 0x4e), 0xcccc);
  x = butterfly(x, _mm512_shuffle_f32x4(x, x, 0xb1), 0xf0f0);
  return {butterfly(x, _mm512_shuffle_f32x4(x, x, 0x4e), 0xff00)};
}

template <bool Signed>
STAPES_INLINE void store_bytes(uint8_t* p, const Vec (&x)[4]) {
  const __m512i low = _mm512_packs_epi32(_mm512_cvtps_epi32(x[0].raw), _mm512_cvtps_epi32(x[1].raw));
  const __m512i high = _mm512_packs_epi32(_mm512_cvtps_epi32(x[2].raw), _mm512_cvtps_epi32(x[3].raw));
  const __m512i bytes = Signed ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  _mm512_storeu_si512(p, _mm512_permutexvar_epi32(order, bytes));
}

// What the byte products with and without VNNI have in common.
struct ByteLanes {
  using Item = uint8_t;
  using Sum = __m512i;

  static STAPES_INLINE Sum start(int32_t x) { return _mm512_set1_epi32(x); }
  static STAPES_INLINE __m512i activations(const uint8_t* p) { return _mm512_set1_epi32(read<int32_t>(p)); }
  static STAPES_INLINE __m512i weights(const uint8_t* p) { return _mm512_loadu_si512(p); }
  static STAPES_INLINE Vec finish(Sum sum) { return {_mm512_cvtepi32_ps(sum)}; }

  static STAPES_INLINE Sum lanes(const uint8_t* p) { return weights(p); }
  static STAPES_INLINE Sum shifted(Sum x, int left) {
    return left > 0 ? _mm512_slli_epi32(x, left) : left < 0 ? _mm512_srai_epi32(x, -left) : x;
  }
  static STAPES_INLINE Sum masked(Sum x, int32_t mask) { return _mm512_and_si512(x, start(mask)); }
  static STAPES_INLINE Sum merged(Sum x, Sum y) { return _mm512_or_si512(x, y); }
  static STAPES_INLINE __m512i bytes(Sum x) { return x; }
};

}  // namespace
}  // namespace stapes
