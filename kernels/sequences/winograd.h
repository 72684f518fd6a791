// Convolution with three taps in time by Winograd's F(4, 3), in half of the products (Lavin and Gray, 2016). Four
// steps of the output come from six convolutions along frequency alone, whose patches need no copy.
#pragma once

#include "elementwise.h"
#include "product.h"

namespace stapes {
namespace {

template <class V>
class WinogradConv {
  static constexpr int kSteps = 4, kTerms = kWinogradTerms, kStepsPerTask = 2 * kSteps;

 public:
  static void run(Pool& pool, const ConvJob& job) {
    const FloatMultiplier<V> product({job.weight.data, job.weight.outputs, job.frequency.taps * job.channels});
    const size_t margin = size_t(job.frequency.padding) * job.channels;
    const size_t term_stride = round_up(job.x.width + 2 * int(margin), 32) + kCacheLine / sizeof(float);
    const size_t sum_stride = round_up(job.weight.outputs, product.columns), term_sums = job.out_bins * sum_stride;
    const int steps = job.x.bounds[job.x.count];
    parallel_for(pool, ceil_div(steps, kStepsPerTask), kTerms * (term_stride + term_sums) * sizeof(float),
                 [&](int task, uint8_t* scratch) {
                   float* const terms = reinterpret_cast<float*>(scratch);
                   float* const sums = terms + kTerms * term_stride;
                   for (int t = 0; t < kTerms; ++t)
                     for (size_t at : {size_t(0), margin + job.x.width})
                       memset(terms + t * term_stride + at, 0, margin * sizeof(float));
                   // Tiles are counted from the start of each sequence, and a task has those that begin in its steps.
                   for (int step = task * kStepsPerTask; step < lesser(steps, (task + 1) * kStepsPerTask); ++step) {
                     const int s = sequence_of(job.x.bounds, job.x.count, step), end = job.x.bounds[s + 1];
                     if ((step - job.x.bounds[s]) % kSteps) continue;
                     transform_input(job, job.x.bounds[s], step, end, terms + margin, term_stride);
                     for (int t = 0; t < kTerms; ++t)
                       product.multiply(terms + t * term_stride, job.frequency.stride * job.channels, job.out_bins,
                                        job.weight.data + t * product.matrix_bytes(), sums + t * term_sums, sum_stride,
                                        nullptr);
                     transform_output(job, step, lesser(kSteps, end - step), sums, sum_stride);
                   }
                 });
  }

 private:
  static STAPES_FLAT void transform_input(const ConvJob job, int begin, int step, int end, float* terms,
                                          size_t stride) {
    const V two = V::splat(2), four = V::splat(4), five = V::splat(5);
    for (int at = 0; at < job.x.width; at += job.channels)
      for_each_vector<V>(job.channels, [&](int i, int left) {
        const auto part = [&](const float* row) { return load_partial<V>(row + i, left); };
        V x[kTerms];
        unroll<kTerms>([&](int t) {
          const int row = step - 1 + t;
          x[t] = V::splat(0);
          if (row < begin || row >= end) return;
          x[t] = part(job.x.values + row * job.x.stride + at);
          if (job.gain) x[t] = maximum(V::splat(0), mul_add(x[t], part(job.gain), part(job.shift)));
        });
        const V a = x[4] - four * x[2], b = x[3] - four * x[1], c = x[4] - x[2], d = two * (x[3] - x[1]);
        const V y[kTerms] = {mul_add(four, x[0], x[4] - five * x[2]), a + b, a - b, c + d, c - d,
                             mul_add(four, x[1], x[5] - five * x[3])};
        unroll<kTerms>([&](int t) { store_partial(terms + t * stride + at + i, y[t], left); });
      });
  }

  static STAPES_FLAT void transform_output(const ConvJob job, int step, int count, const float* sums, size_t stride) {
    with_activation<V>(job.activation, [&](auto activate) {
      for (int bin = 0; bin < job.out_bins; ++bin)
        for_each_vector<V>(job.weight.outputs, [&](int i, int left) {
          V m[kTerms];
          unroll<kTerms>([&](int t) { m[t] = V::load(sums + (t * job.out_bins + bin) * stride + i); });
          const V bias = load_partial<V>(job.bias + i, left);
          const V a = m[1] + m[2] + bias, b = m[1] - m[2] + bias, c = m[3] + m[4], d = m[3] - m[4];
          V y[kSteps] = {m[0] + a + c, mul_add(V::splat(2), d, b), mul_add(V::splat(4), c, a),
                         mul_add(V::splat(8), d, b) + m[5]};
          unroll<kSteps>([&](int t) {
            if (t >= count) return;
            const size_t at = (size_t(step + t) * job.out_bins + bin) * job.weight.outputs + i;
            if (job.residual) y[t] = y[t] + load_partial<V>(job.residual + at, left);
            store_partial(job.out + at, activate(y[t]), left);
          });
        });
    });
  }
};

}  // namespace
}  // namespace stapes
