// Probes of this machine's roofline: its peak arithmetic and its memory bandwidth.
#pragma once

#include "matmul/quantize.h"

namespace stapes {
namespace {

// Like the kernels, a probe is many tasks, or the slowest of unequal cores would set the pace of all.
constexpr int kProbeTasksPerThread = 16;

// Repeats one tile out of the first-level cache on every thread, which no real product can outrun.
template <class V, class Product>
struct ComputeProbe {
  using P = Panel<V, Product>;
  static constexpr int kSteps = 16384 / P::step_bytes, kDepth = kSteps * P::per_lane,
                       kRowBytes = P::lane_bytes * kSteps + kCacheLine;
  static constexpr size_t kInputBytes = P::bytes(kDepth) + Product::rows * kRowBytes;

  static STAPES_FLAT void repeat(uint8_t* scratch, int rounds) {
    const uint8_t* const rows = scratch + P::bytes(kDepth);
    const RowSums row_sums{reinterpret_cast<const int32_t*>(rows), 1, sum_span<Product>(kDepth)};
    float* const out = reinterpret_cast<float*>(scratch + kInputBytes);
    memset(scratch, 0, kInputBytes);
    for (int round = 0; round < rounds; ++round)
      multiply_tile<V, Product, Product::rows>(rows, kRowBytes, row_sums, scratch, kDepth,
                                               {reinterpret_cast<uintptr_t>(scratch), 0},
                                               [&](int r, int c, V sum) { store(out + r * P::columns + c, sum); });
  }

  // Each task takes this many rounds.
  static double run(Pool& pool, int rounds) {
    const int tasks = kProbeTasksPerThread * thread_count(pool);
    parallel_for(pool, tasks, kInputBytes + Product::rows * P::step_bytes,
                 [&](int, uint8_t* scratch) { repeat(scratch, rounds); });
    return 2.0 * tasks * rounds * Product::rows * P::columns * kDepth;
  }
};

// Adds up floats as fast as memory delivers them.
template <class V>
double probe_bandwidth(Pool& pool, const float* values, size_t count) {
  constexpr size_t kStride = 256, kDistance = Prefetcher::kDistance;
  const int tasks = kProbeTasksPerThread * thread_count(pool);
  double* const totals = reinterpret_cast<double*>(shared_scratch(pool, tasks * sizeof(double)));
  parallel_for(pool, tasks, 0, [&](int task, uint8_t*) {
    const size_t end = count * (task + 1) / tasks;
    double sum = 0;
    for (size_t i = count * task / tasks; i < end; i += kStride) {
      unroll<kStride * 4 / kCacheLine>(
          [&](int line) { prefetch(reinterpret_cast<uintptr_t>(values + i) + kDistance + line * kCacheLine); });
      sum += sum_row<V>(values + i, int(lesser(kStride, end - i)));
    }
    totals[task] = sum;
  });
  double total = 0;
  for (int task = 0; task < tasks; ++task) total += totals[task];
  return total;
}

}  // namespace
}  // namespace stapes
