// The vector of AVX2 with FMA. portable.h describes the interface.
#pragma once

#include "x86.h"

namespace stapes {
namespace {

struct Vec {
  static constexpr int lanes = 8, tile_vectors = 2, tile_rows = 6;
  __m256 raw;

  static STAPES_INLINE Vec splat(float x) { return {_mm256_set1_ps(x)}; }
  static STAPES_INLINE Vec load(const float* p) { return {_mm256_loadu_ps(p)}; }
  static STAPES_INLINE Vec load(const uint16_t* bf16) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bf16));
    return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16))};
  }
};

STAPES_INLINE void store(float* p, Vec a) { _mm256_storeu_ps(p, a.raw); }
STAPES_INLINE Vec operator+(Vec a, Vec b) { return {_mm256_add_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator-(Vec a, Vec b) { return {_mm256_sub_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator*(Vec a, Vec b) { return {_mm256_mul_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec operator/(Vec a, Vec b) { return {_mm256_div_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.raw, b.raw, c.raw)}; }
STAPES_INLINE Vec maximum(Vec a, Vec b) { return {_mm256_max_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec minimum(Vec a, Vec b) { return {_mm256_min_ps(a.raw, b.raw)}; }
STAPES_INLINE Vec magnitude(Vec a) { return {_mm256_andnot_ps(_mm256_set1_ps(-0.f), a.raw)}; }
STAPES_INLINE Vec round_nearest(Vec a) { return {_mm256_round_ps(a.raw, _MM_FROUND_NO_EXC)}; }
STAPES_INLINE Vec scale_by_power(Vec a, Vec power) {
  const __m256i exponent = _mm256_slli_epi32(_mm256_cvtps_epi32(power.raw), 23);
  return {_mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a.raw), exponent))};
}
STAPES_INLINE float reduce_sum(Vec a) {
  __m128 x = _mm_add_ps(_mm256_castps256_ps128(a.raw), _mm256_extractf128_ps(a.raw, 1));
  x = _mm_add_ps(x, _mm_movehl_ps(x, x));
  return _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)));
}
STAPES_INLINE float reduce_max(Vec a) {
  __m128 x = _mm_max_ps(_mm256_castps256_ps128(a.raw), _mm256_extractf128_ps(a.raw, 1));
  x = _mm_max_ps(x, _mm_movehl_ps(x, x));
  return _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)));
}

STAPES_INLINE Vec hadamard(Vec a) {
  __m256 x = a.raw;
  x = _mm256_fmadd_ps(x, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(x, 0xb1));
  x = _mm256_fmadd_ps(x, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(x, 0x4e));
  return {_mm256_fmadd_ps(x, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1), _mm256_permute2f128_ps(x, x, 1))};
}

template <bool Signed>
STAPES_INLINE void store_bytes(uint8_t* p, const Vec (&x)[4]) {
  const __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(x[0].raw), _mm256_cvtps_epi32(x[1].raw));
  const __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(x[2].raw), _mm256_cvtps_epi32(x[3].raw));
  const __m256i bytes = Signed ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(p), _mm256_permutevar8x32_epi32(bytes, order));
}

// What the byte products with and without VNNI have in common.
struct ByteLanes {
  using Item = uint8_t;
  using Sum = __m256i;

  static STAPES_INLINE Sum start(int32_t x) { return _mm256_set1_epi32(x); }
  static STAPES_INLINE __m256i activations(const uint8_t* p) { return _mm256_set1_epi32(read<int32_t>(p)); }
  static STAPES_INLINE __m256i weights(const uint8_t* p) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p));
  }
  static STAPES_INLINE Vec finish(Sum sum) { return {_mm256_cvtepi32_ps(sum)}; }

  static STAPES_INLINE Sum lanes(const uint8_t* p) { return weights(p); }
  static STAPES_INLINE Sum shifted(Sum x, int left) {
    return left > 0 ? _mm256_slli_epi32(x, left) : left < 0 ? _mm256_srai_epi32(x, -left) : x;
  }
  static STAPES_INLINE Sum masked(Sum x, int32_t mask) { return _mm256_and_si256(x, start(mask)); }
  static STAPES_INLINE Sum merged(Sum x, Sum y) { return _mm256_or_si256(x, y); }
  static STAPES_INLINE __m256i bytes(Sum x) { return x; }
};

}  // namespace
}  // namespace stapes
