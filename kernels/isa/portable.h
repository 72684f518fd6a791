// Plain C++, and the description of what every instruction set provides: a vector of floats, and the
// products that the matrix kernels are built from.
#pragma once

#include "../common.h"

namespace stapes {
namespace {

struct Vec {
  static constexpr int lanes = 4;
  static constexpr int tile_vectors = 2;  // the width of a panel
  static constexpr int tile_rows = 4;     // as many as the registers hold beside one row of a panel
  float lane[lanes];

  template <class Lane>
  static STAPES_INLINE Vec of(Lane lane_at) {
    return {{lane_at(0), lane_at(1), lane_at(2), lane_at(3)}};
  }
  static STAPES_INLINE Vec splat(float x) { return {{x, x, x, x}}; }
  static STAPES_INLINE Vec load(const float* p) { return read<Vec>(p); }
  static STAPES_INLINE Vec load(const uint16_t* bf16) {
    return of([&](int i) { return to_float(bf16[i]); });
  }
};

STAPES_INLINE void store(float* p, Vec a) { memcpy(p, &a, sizeof a); }
STAPES_INLINE Vec operator+(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] + b.lane[i]; });
}
STAPES_INLINE Vec operator-(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] - b.lane[i]; });
}
STAPES_INLINE Vec operator*(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] * b.lane[i]; });
}
STAPES_INLINE Vec operator/(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] / b.lane[i]; });
}
STAPES_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
STAPES_INLINE Vec maximum(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; });
}
STAPES_INLINE Vec minimum(Vec a, Vec b) {
  return Vec::of([&](int i) { return a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]; });
}
STAPES_INLINE Vec magnitude(Vec a) {
  return Vec::of([&](int i) { return fabsf(a.lane[i]); });
}

// Adding this leaves a small number's nearest integer in the low bits of the sum.
constexpr float kRounder = 12582912.f;

STAPES_INLINE Vec round_nearest(Vec a) { return a + Vec::splat(kRounder) - Vec::splat(kRounder); }

// a * 2^power, for a whole power that keeps the result normal.
STAPES_INLINE Vec scale_by_power(Vec a, Vec power) {
  return a * Vec::of([&](int i) {
           const float biased = power.lane[i] + (kRounder + 127);
           const uint32_t bits = read<uint32_t>(&biased) << 23;
           return read<float>(&bits);
         });
}
STAPES_INLINE float reduce_sum(Vec a) { return (a.lane[0] + a.lane[2]) + (a.lane[1] + a.lane[3]); }
STAPES_INLINE float reduce_max(Vec a) { return greater(greater(a.lane[0], a.lane[2]), greater(a.lane[1], a.lane[3])); }

// The Walsh-Hadamard transform across the lanes, unscaled.
STAPES_INLINE Vec hadamard(Vec x) {
  const float a = x.lane[0] + x.lane[1], b = x.lane[0] - x.lane[1];
  const float c = x.lane[2] + x.lane[3], d = x.lane[2] - x.lane[3];
  return {{a + c, b + d, a - c, b - d}};
}

// Rounds four vectors, whose values fit the byte type, to bytes.
template <bool Signed>
STAPES_INLINE void store_bytes(uint8_t* p, const Vec (&x)[4]) {
  for (int i = 0; i < 4 * Vec::lanes; ++i) {
    const float biased = x[i / Vec::lanes].lane[i % Vec::lanes] + kRounder;
    p[i] = uint8_t(read<uint32_t>(&biased));
  }
}

// A product adds, to each 32-bit lane of a sum, the dot product of one lane of activations with that
// lane of weights. Byte weights lie within +-limit and are stored plus `offset`; byte activations lie
// within +-127 if Signed, and otherwise from 0 to 255. Two other kinds of product are known by a type
// that they declare: see kSumsInHalves and kMultipliesPairs in matmul/tile.h.
template <bool Signed>
struct ByteProduct {
  using Item = uint8_t;
  struct Sum {
    int32_t lane[Vec::lanes];
  };
  static constexpr int rows = 4, limit = 127, offset = 0;

  static STAPES_INLINE Sum start(int32_t x) { return {{x, x, x, x}}; }
  static STAPES_INLINE const uint8_t* activations(const uint8_t* p) { return p; }
  static STAPES_INLINE const uint8_t* weights(const uint8_t* p) { return p; }
  static STAPES_INLINE Sum add(Sum sum, const uint8_t* a, const uint8_t* w) {
    for (int i = 0; i < 4 * Vec::lanes; ++i)
      sum.lane[i / 4] += (Signed ? int(int8_t(a[i % 4])) : int(a[i % 4])) * int8_t(w[i]);
    return sum;
  }
  static STAPES_INLINE Vec finish(Sum sum) {
    return Vec::of([&](int i) { return float(sum.lane[i]); });
  }

  // Weights of fewer bits are loaded as whole lanes, taken apart, and then given to `add` as bytes.
  static STAPES_INLINE Sum lanes(const uint8_t* p) { return read<Sum>(p); }
  // A shift to the right keeps the sign.
  static STAPES_INLINE Sum shifted(Sum x, int left) {
    for (int32_t& lane : x.lane) lane = left > 0 ? int32_t(uint32_t(lane) << left) : lane >> -left;
    return x;
  }
  static STAPES_INLINE Sum masked(Sum x, int32_t mask) {
    for (int32_t& lane : x.lane) lane &= mask;
    return x;
  }
  static STAPES_INLINE Sum merged(Sum x, Sum y) {
    for (int i = 0; i < Vec::lanes; ++i) x.lane[i] |= y.lane[i];
    return x;
  }
  static STAPES_INLINE const uint8_t* bytes(const Sum& x) { return reinterpret_cast<const uint8_t*>(x.lane); }
};

}  // namespace
}  // namespace stapes
