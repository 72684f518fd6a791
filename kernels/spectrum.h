// A power spectrogram (STFT) through a filter bank, such as the mel filters. Each lane is a frame, so the Fourier
// transform is plain sums of products.
#pragma once

#include "vector_math.h"

namespace stapes {
namespace {

// Multiplies a banded matrix by a column of vectors. Four outputs are summed at once, so that their additions overlap.
template <class V>
STAPES_FLAT void apply_banded(const BandedMatrix& matrix, const float* in, float* out) {
  for (int first = 0; first < matrix.outputs; first += 4) {
    const float *weights[4], *items[4];
    V sums[4];
    unroll<4>([&](int o) {
      const int output = lesser(first + o, matrix.outputs - 1);
      weights[o] = matrix.weights + size_t(output) * matrix.span;
      items[o] = in + matrix.starts[output] * V::lanes;
      sums[o] = V::splat(0);
    });
    for (int i = 0; i < matrix.span; ++i)
      unroll<4>([&](int o) { sums[o] = mul_add(V::splat(weights[o][i]), V::load(items[o] + i * V::lanes), sums[o]); });
    unroll<4>([&](int o) { store(out + matrix.targets[lesser(first + o, matrix.outputs - 1)] * V::lanes, sums[o]); });
  }
}

template <class V>
void band_powers(Pool& pool, const SpectrumJob& job) {
  constexpr int kFramesPerTask = 64;
  const size_t buffer_floats =
      size_t(greater(greater(job.width, job.bands.outputs), greater(job.first.outputs, job.second.outputs))) * V::lanes;
  parallel_for(
      pool, ceil_div(job.frames, kFramesPerTask), 2 * buffer_floats * sizeof(float), [&](int task, uint8_t* scratch) {
        float *const one = reinterpret_cast<float*>(scratch), *const other = one + buffer_floats;
        memset(scratch, 0, 2 * buffer_floats * sizeof(float));
        for (int first = task * kFramesPerTask; first < lesser(job.frames, (task + 1) * kFramesPerTask);
             first += V::lanes) {
          const int count = lesser(V::lanes, job.frames - first);
          for (int i = 0; i < job.width; ++i) {
            const float* const samples = job.signal + size_t(first) * job.hop + job.order[i];
            unroll<V::lanes>(
                [&](int lane) { one[i * V::lanes + lane] = samples[size_t(lesser(lane, count - 1)) * job.hop]; });
          }
          apply_banded<V>(job.first, one, other);
          apply_banded<V>(job.second, other, one);
          for (int bin = 0; bin < job.second.outputs / 2; ++bin) {
            const V real = V::load(one + 2 * bin * V::lanes), imaginary = V::load(one + (2 * bin + 1) * V::lanes);
            store(other + bin * V::lanes, mul_add(real, real, imaginary * imaginary));
          }
          apply_banded<V>(job.bands, other, one);
          for (int lane = 0; lane < count; ++lane)
            for (int band = 0; band < job.bands.outputs; ++band)
              job.out[size_t(first + lane) * job.bands.outputs + band] = one[band * V::lanes + lane];
        }
      });
}

}  // namespace
}  // namespace stapes
