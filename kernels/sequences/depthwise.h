// Depthwise convolution over time, or over time and frequency, with the channels in the lanes.
#pragma once

#include "elementwise.h"

namespace stapes {
namespace {

template <class V>
class Depthwise {
  static constexpr int kVectors = 8;  // enough sums for their additions to overlap
  static constexpr int kValuesPerTask = 1 << 14;

 public:
  static void run(Pool& pool, const DepthwiseJob& job) {
    const int out_bins = ceil_div(job.bins, job.stride), positions = ceil_div(job.steps, job.stride) * out_bins;
    const int each = ceil_div(kValuesPerTask, job.channels);
    parallel_for(pool, ceil_div(positions, each), 0, [&](int task, uint8_t*) {
      const int begin = task * each, end = lesser(positions, begin + each);
      if (job.one_channel) convolve<true>(job, out_bins, begin, end);
      else convolve<false>(job, out_bins, begin, end);
    });
  }

 private:
  // The taps of one axis that lie inside the input. Tap 0 is at `origin`.
  struct Taps {
    int origin, begin, end;
    Taps(int centre, int taps, int length)
        : origin(centre - taps / 2), begin(greater(0, -origin)), end(lesser(taps, length - origin)) {}
  };

  template <bool OneChannel>
  static STAPES_FLAT void convolve(const DepthwiseJob job, int out_bins, int begin, int end) {
    const size_t in_channels = OneChannel ? 1 : job.channels;
    for (int position = begin; position < end; ++position) {
      const Taps time(position / out_bins * job.stride, job.time_taps, job.steps);
      const Taps bin(position % out_bins * job.stride, job.bin_taps, job.bins);
      float* const out = job.out + size_t(position) * job.channels;
      // `left` is the number of channels in each vector.
      const auto strip = [&](auto vectors, int first, int left) {
        constexpr int kCount = decltype(vectors)::value;
        const auto load = [&](const float* row, int v) { return load_partial<V>(row + first + v * V::lanes, left); };
        V sums[kCount];
        unroll<kCount>([&](int v) { sums[v] = load(job.bias, v); });
        for (int t = time.begin; t < time.end; ++t)
          for (int b = bin.begin; b < bin.end; ++b) {
            const float* const x = job.x + size_t((time.origin + t) * job.bins + bin.origin + b) * in_channels;
            const float* const tap = job.filter + size_t(t * job.bin_taps + b) * job.channels;
            unroll<kCount>(
                [&](int v) { sums[v] = mul_add(OneChannel ? V::splat(*x) : load(x, v), load(tap, v), sums[v]); });
          }
        unroll<kCount>(
            [&](int v) { store_partial(out + first + v * V::lanes, activate<true>(job.nonlinearity, sums[v]), left); });
      };
      int first = 0;
      for (; first + kVectors * V::lanes <= job.channels; first += kVectors * V::lanes)
        strip(Constant<kVectors>{}, first, V::lanes);
      for (; first < job.channels; first += V::lanes) strip(Constant<1>{}, first, job.channels - first);
    }
  }
};

}  // namespace
}  // namespace stapes
