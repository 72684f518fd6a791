// Functions of one vector or one row, over any instruction set's vector V.
#pragma once

#include "common.h"

namespace stapes {
namespace {

template <class V>
STAPES_INLINE V polynomial(V, float last) {
  return V::splat(last);
}

// Evaluates a polynomial by Horner's rule, with coefficients from the constant term up.
template <class V, class... Rest>
STAPES_INLINE V polynomial(V x, float first, Rest... rest) {
  return mul_add(polynomial(x, rest...), x, V::splat(first));
}

// 2^x for x below 127, from minimax fits on [-1/2, 1/2]: within 1e-7 if Precise, and otherwise 1.1e-4.
// It stops at 2^-80, which is nothing in a sum and keeps later products clear of slow subnormals.
template <bool Precise, class V>
STAPES_INLINE V fast_exp2(V x) {
  x = maximum(x, V::splat(-80));
  const V whole = round_nearest(x), rest = x - whole;
  if constexpr (Precise)
    return scale_by_power(
        polynomial(rest, 1.f, 0.693146978f, 0.24022242f, 0.0555073376f, 0.00967151798f, 0.00132647423f), whole);
  else return scale_by_power(polynomial(rest, 1.f, 0.69328297f, 0.242211375f, 0.0550089592f), whole);
}

// GELU in its erf form, as max(x, 0) - |x| Q(|x|), with log2 of the normal tail Q fitted on [0, 6].
// The fit adds at most 1e-7 if Precise, and otherwise 1e-4.
template <bool Precise, class V>
STAPES_INLINE V gelu(V x) {
  const V t = minimum(magnitude(x), V::splat(6));
  V log_tail;
  if constexpr (Precise)
    log_tail = polynomial(t, -0.999998816f, -1.15115304f, -0.458904519f, -0.0532483276f, 0.00798222114f,
                          -0.000740978311f, 3.0023894e-05f);
  else log_tail = polynomial(t, -1.00106792f, -1.13714589f, -0.491811106f, -0.026681214f);
  return maximum(V::splat(0), x) - t * fast_exp2<Precise>(log_tail);
}

// 1 + e^-x
template <bool Precise, class V>
STAPES_INLINE V sigmoid_divisor(V x) {
  return V::splat(1) + fast_exp2<Precise>(minimum(V::splat(80), x * V::splat(-kLog2E)));
}

template <class V>
STAPES_INLINE V sigmoid(V x) {
  return V::splat(1) / sigmoid_divisor<true>(x);
}

template <bool Precise, class V>
STAPES_INLINE V activate(Nonlinearity nonlinearity, V x) {
  if (nonlinearity == Nonlinearity::none) return x;
  if (nonlinearity == Nonlinearity::gelu) return gelu<Precise>(x);
  return nonlinearity == Nonlinearity::silu ? x / sigmoid_divisor<Precise>(x) : maximum(V::splat(0), x);
}

// Copies the first `count` lanes, for a partial load or store. Kept out of line, as few widths need it.
template <class V>
STAPES_FLAT void copy_lanes(float* target, const float* source, int count) {
  memcpy(target, source, count * sizeof(float));
}

template <class V>
STAPES_INLINE V load_partial(const float* p, int count, float filler = 0) {
  if (count >= V::lanes) return V::load(p);
  float lanes[V::lanes];
  store(lanes, V::splat(filler));
  copy_lanes<V>(lanes, p, count);
  return V::load(lanes);
}

template <class V>
STAPES_INLINE void store_partial(float* p, V x, int count) {
  if (count >= V::lanes) return store(p, x);
  float lanes[V::lanes];
  store(lanes, x);
  copy_lanes<V>(p, lanes, count);
}

// Folds term(load(row + i)) over a row, on four chains so that the additions overlap.
// `neutral` is a value whose term changes nothing.
template <class V, class Fold, class Merge>
STAPES_INLINE V fold_row(const float* row, int width, float neutral, V start, Fold fold, Merge merge) {
  V chain[4] = {start, start, start, start};
  int i = 0;
  for (; i + 4 * V::lanes <= width; i += 4 * V::lanes)
    unroll<4>([&](int c) { chain[c] = fold(chain[c], V::load(row + i + c * V::lanes)); });
  V total = merge(merge(chain[0], chain[1]), merge(chain[2], chain[3]));
  for (; i < width; i += V::lanes) total = fold(total, load_partial<V>(row + i, width - i, neutral));
  return total;
}

template <class V, class Fold>
STAPES_INLINE float sum_row(const float* row, int width, float neutral, Fold fold) {
  return reduce_sum(fold_row(row, width, neutral, V::splat(0), fold, [](V a, V b) { return a + b; }));
}

template <class V>
STAPES_INLINE float sum_row(const float* row, int width) {
  return sum_row<V>(row, width, 0, [](V sum, V x) { return sum + x; });
}

template <class V>
STAPES_INLINE float max_row(const float* row, int width) {
  const auto larger = [](V a, V b) { return maximum(a, b); };
  return reduce_max(fold_row(row, width, -INFINITY, V::splat(-INFINITY), larger, larger));
}

// Replaces scores by their softmax in base 2. The row has room for whole vectors.
template <class V>
STAPES_INLINE void softmax_row(float* scores, int length) {
  const int padded = round_up(length, V::lanes);
  for (int i = length; i < padded; ++i) scores[i] = -INFINITY;
  const V max_score = V::splat(max_row<V>(scores, padded));
  for (int i = 0; i < padded; i += V::lanes) store(scores + i, fast_exp2<true>(V::load(scores + i) - max_score));
  const V inverse = V::splat(1 / sum_row<V>(scores, padded));
  for (int i = 0; i < padded; i += V::lanes) store(scores + i, V::load(scores + i) * inverse);
}

template <class V>
STAPES_FLAT void layer_norm_row(const float* x, int width, Norm norm, float* out) {
  constexpr float kEpsilon = 1e-5f;
  const float mean = sum_row<V>(x, width) / float(width);
  const V centre = V::splat(mean);
  const float squares = sum_row<V>(x, width, mean, [&](V sum, V v) { return mul_add(v - centre, v - centre, sum); });
  const V scale = V::splat(1 / sqrtf(squares / float(width) + kEpsilon));
  for (int i = 0; i < width; i += V::lanes) {
    const auto at = [&](const float* row) { return load_partial<V>(row + i, width - i); };
    store_partial(out + i, mul_add((at(x) - centre) * scale, at(norm.gain), at(norm.bias)), width - i);
  }
}

template <class V>
void layer_norm(Pool& pool, const NormJob& job) {
  constexpr int kRowsPerTask = 64;
  parallel_for(pool, ceil_div(job.rows, kRowsPerTask), 0, [&](int task, uint8_t*) {
    for (int row = task * kRowsPerTask; row < lesser(job.rows, (task + 1) * kRowsPerTask); ++row)
      layer_norm_row<V>(job.x + size_t(row) * job.width, job.width, job.norm, job.out + size_t(row) * job.width);
  });
}

}  // namespace
}  // namespace stapes
