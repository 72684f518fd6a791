// Convolution over time and frequency, as a product with patches that each task gathers for itself (im2col).
#pragma once

#include "elementwise.h"

namespace stapes {
namespace {

template <class V, class Multiplier>
class Conv {
  // A block's patches stay in the second-level cache while the panels pass by.
  static constexpr int kBlockRows = 48;

 public:
  static void run(Pool& pool, const ConvJob& job) {
    const Multiplier product(job.weight);
    // The odd line keeps a tile's rows out of one cache set.
    const size_t patch_stride = round_up(job.weight.depth, 32) + kCacheLine / sizeof(float);
    const size_t sum_stride = round_up(job.weight.outputs, product.columns);
    const int rows = job.out_bounds[job.x.count] * job.out_bins;
    const size_t own_bytes = kBlockRows * (patch_stride + sum_stride) * sizeof(float);
    parallel_for(
        pool, ceil_div(rows, kBlockRows), own_bytes + product.scratch_bytes(kBlockRows),
        [&](int task, uint8_t* scratch) {
          float *const patches = reinterpret_cast<float*>(scratch), *const sums = patches + kBlockRows * patch_stride;
          const int first = task * kBlockRows, count = lesser(kBlockRows, rows - first);
          gather(job, first, count, patches, patch_stride);
          product.multiply(patches, patch_stride, count, job.weight.data, sums, sum_stride, scratch + own_bytes);
          finish(job, first, count, sums, sum_stride);
        });
  }

 private:
  static STAPES_FLAT void gather(const ConvJob job, int first, int count, float* patch, size_t patch_stride) {
    const int channels = job.channels, bins = job.x.width / channels, tap_width = job.frequency.taps * channels;
    int step = first / job.out_bins, bin = first % job.out_bins, s = sequence_of(job.out_bounds, job.x.count, step);
    for (int row = 0; row < count; ++row, patch += patch_stride) {
      while (step >= job.out_bounds[s + 1]) ++s;
      const int begin = job.x.bounds[s], end = job.x.bounds[s + 1];
      const int time = begin + (step - job.out_bounds[s]) * job.time.stride - job.time.padding;
      const int low = bin * job.frequency.stride - job.frequency.padding;
      const int from = greater(low, 0), to = lesser(low + job.frequency.taps, bins);
      const bool inside =
          time >= begin && time + (job.time.taps - 1) * job.time.dilation < end && to - from == job.frequency.taps;
      if (!inside) memset(patch, 0, job.weight.depth * sizeof(float));
      if (inside && job.time.dilation == 1 && size_t(tap_width) == job.x.stride) {
        copy(job, job.x.values + time * job.x.stride, job.weight.depth, patch);  // the taps lie side by side
      } else {
        for (int tap = 0, at = time; tap < job.time.taps; ++tap, at += job.time.dilation)
          if (at >= begin && at < end)
            copy(job, job.x.values + at * job.x.stride + from * channels, (to - from) * channels,
                 patch + tap * tap_width + (from - low) * channels);
      }
      if (++bin == job.out_bins) bin = 0, ++step;
    }
  }

  // Copies whole runs of channels, through the norm and ReLU if there are any.
  static STAPES_INLINE void copy(const ConvJob& job, const float* x, int size, float* out) {
    if (!job.gain)
      return for_each_vector<V>(size,
                                [&](int i, int left) { store_partial(out + i, load_partial<V>(x + i, left), left); });
    for (int at = 0; at < size; at += job.channels)
      for_each_vector<V>(job.channels, [&](int i, int left) {
        const auto part = [&](const float* row) { return load_partial<V>(row + i, left); };
        store_partial(out + at + i, maximum(V::splat(0), mul_add(part(x + at), part(job.gain), part(job.shift))), left);
      });
  }

  static STAPES_FLAT void finish(const ConvJob job, int first, int count, const float* sums, size_t sum_stride) {
    with_activation<V>(job.activation, [&](auto activate) {
      for (int row = 0; row < count; ++row) {
        const size_t at = size_t(first + row) * job.weight.outputs;
        for_each_vector<V>(job.weight.outputs, [&](int i, int left) {
          V y = V::load(sums + row * sum_stride + i) + load_partial<V>(job.bias + i, left);
          if (job.residual) y = y + load_partial<V>(job.residual + at + i, left);
          store_partial(job.out + at + i, activate(y), left);
        });
      }
    });
  }
};

}  // namespace
}  // namespace stapes
