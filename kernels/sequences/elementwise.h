// Activations, pooling over time, and a scale and shift for each sequence.
#pragma once

#include "../vector_math.h"

namespace stapes {
namespace {

template <class V>
STAPES_INLINE V hyperbolic_tangent(V x) {
  return mul_add(sigmoid(x + x), V::splat(2), V::splat(-1));
}

// Calls body(i, left) for each vector of a row. `left` is a constant in all but the last, so their loads are whole.
template <class V, class Body>
STAPES_INLINE void for_each_vector(int width, Body body) {
  int i = 0;
  for (; i + V::lanes <= width; i += V::lanes) body(i, V::lanes);
  if (i < width) body(i, width - i);
}

// Calls body(function) with the activation as a function of a vector.
template <class V, class Body>
STAPES_INLINE void with_activation(Activation activation, Body body) {
  if (activation == Activation::sigmoid) return body([](V x) { return sigmoid(x); });
  // The others differ only in their slope below zero.
  const V slope = V::splat(activation == Activation::relu         ? 0.f
                           : activation == Activation::leaky_relu ? 0.01f
                           : activation == Activation::abs        ? -1.f
                                                                  : 1.f);
  body([slope](V x) { return maximum(x * slope, x); });
}

// Returns the sequence that holds a row.
inline int sequence_of(const int32_t* bounds, int count, int row) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (bounds[middle] <= row ? low : high) = middle;
  }
  return low;
}

template <class V>
STAPES_FLAT void pool_sequence(const PoolJob& job, int sequence, float* totals, float* means) {
  const int begin = job.x.bounds[sequence], end = job.x.bounds[sequence + 1], width = job.x.width;
  const auto fold = [&](float start, float factor, float* out, auto step) {
    for_each_vector<V>(width, [&](int i, int) { store(totals + i, V::splat(start)); });
    for (int row = begin; row < end; ++row) {
      const float* const x = job.x.values + row * job.x.stride;
      for_each_vector<V>(width, [&](int i, int left) {
        store(totals + i, step(V::load(totals + i), load_partial<V>(x + i, left), i));
      });
    }
    for_each_vector<V>(width,
                       [&](int i, int left) { store_partial(out + i, V::load(totals + i) * V::splat(factor), left); });
  };
  float* const out = job.out + size_t(sequence) * width;
  if (job.pooling == Pooling::max) return fold(-INFINITY, 1, out, [](V most, V x, int) { return maximum(most, x); });
  const float share = 1 / float(end - begin);
  fold(0, share, job.pooling == Pooling::mean ? out : means, [](V sum, V x, int) { return sum + x; });
  if (job.pooling == Pooling::variance)
    fold(0, share, out, [&](V sum, V x, int i) {
      const V deviation = x - V::load(means + i);
      return mul_add(deviation, deviation, sum);
    });
}

template <class V>
void pool_sequences(Pool& pool, const PoolJob& job) {
  const int tasks = lesser(job.x.count, 4 * thread_count(pool)), padded = round_up(job.x.width, V::lanes);
  parallel_for(pool, tasks, 2 * padded * sizeof(float), [&](int task, uint8_t* scratch) {
    float* const totals = reinterpret_cast<float*>(scratch);
    memset(totals + padded, 0, padded * sizeof(float));
    for (int s = split_point(job.x.count, tasks, task); s < split_point(job.x.count, tasks, task + 1); ++s)
      pool_sequence<V>(job, s, totals, totals + padded);
  });
}

template <class V>
STAPES_FLAT void scale_rows(const ScaleJob& job, int begin, int end) {
  with_activation<V>(job.activation, [&](auto activate) {
    for (int row = begin, s = sequence_of(job.x.bounds, job.x.count, begin); row < end; ++row) {
      while (row >= job.x.bounds[s + 1]) ++s;
      const size_t own = size_t(s) * job.x.width;
      for_each_vector<V>(job.x.width, [&](int i, int left) {
        V y = load_partial<V>(job.x.values + row * job.x.stride + i, left) * load_partial<V>(job.gains + own + i, left);
        if (job.shifts) y = y + load_partial<V>(job.shifts + own + i, left);
        store_partial(job.out + row * job.out_stride + i, activate(y), left);
      });
    }
  });
}

template <class V>
void scale_sequences(Pool& pool, const ScaleJob& job) {
  constexpr int kRowsPerTask = 256;
  const int rows = job.x.bounds[job.x.count];
  parallel_for(pool, ceil_div(rows, kRowsPerTask), 0, [&](int task, uint8_t*) {
    scale_rows<V>(job, task * kRowsPerTask, lesser(rows, (task + 1) * kRowsPerTask));
  });
}

}  // namespace
}  // namespace stapes
