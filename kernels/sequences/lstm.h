// The recurrence of an LSTM. A task takes one direction of a tile of sequences through all their steps, so the
// threads meet once, and the weights stay in its second-level cache.
#pragma once

#include "gates.h"

namespace stapes {
namespace {

template <class V, class Multiplier>
class Lstm {
 public:
  static void run(Pool& pool, const LstmJob& job) {
    constexpr int kRows = Multiplier::lstm_rows;
    const Multiplier product(job.weights);
    const int groups =
        greater(ceil_div(job.sequences, kRows), lesser(job.sequences, thread_count(pool) / job.directions));
    const size_t sum_stride = round_up(4 * job.size, product.columns);
    // Tasks would share the cache lines of the caller's state, so each works on a copy.
    const size_t own_bytes = kRows * (sum_stride + 2 * job.size) * sizeof(float);
    parallel_for(pool, groups * job.directions, own_bytes + product.scratch_bytes(kRows),
                 [&](int task, uint8_t* scratch) {
                   const int group = task / job.directions, first = split_point(job.sequences, groups, group);
                   run_group(job, task % job.directions, first, split_point(job.sequences, groups, group + 1) - first,
                             reinterpret_cast<float*>(scratch), sum_stride, scratch + own_bytes);
                 });
  }

 private:
  static void run_group(const LstmJob& job, int direction, int first, int count, float* sums, size_t sum_stride,
                        uint8_t* scratch) {
    const size_t size = job.size, bytes = size * sizeof(float);
    float *const hidden = sums + count * sum_stride, *const cell = hidden + count * size;
    const Multiplier product(job.weights);
    const uint8_t* const matrix = job.weights.data + direction * product.matrix_bytes();
    const auto state_at = [&](int row) { return (size_t(first + row) * job.directions + direction) * size; };
    for (int row = 0; row < count; ++row) {
      memcpy(hidden + row * size, job.hidden + state_at(row), bytes);
      memcpy(cell + row * size, job.cell + state_at(row), bytes);
    }
    for (int step = 0; step < job.length; ++step) {
      const int time = direction == 0 ? step : job.length - 1 - step;
      const auto at = [&](int row) {
        return ((size_t(first + row) * job.length + time) * job.directions + direction) * size;
      };
      for (int row = 0; row < count; ++row)
        for (size_t line = 0; line < 4 * bytes; line += kCacheLine)
          prefetch(reinterpret_cast<uintptr_t>(job.gates + 4 * at(row)) + line);
      product.multiply(hidden, size, count, matrix, sums, sum_stride, scratch);
      for (int row = 0; row < count; ++row) {
        update(job.gates + 4 * at(row), sums + row * sum_stride, job.size, hidden + row * size, cell + row * size);
        memcpy(job.out + at(row), hidden + row * size, bytes);
      }
    }
    for (int row = 0; row < count; ++row) {
      memcpy(job.hidden + state_at(row), hidden + row * size, bytes);
      memcpy(job.cell + state_at(row), cell + row * size, bytes);
    }
  }

  static STAPES_FLAT void update(const float* gates, const float* sums, int size, float* hidden, float* cell) {
    update_cell<V>(size, cell, hidden, cell, [&](int at, int left) {
      return load_partial<V>(gates + at, left) + load_partial<V>(sums + at, left);
    });
  }
};

}  // namespace
}  // namespace stapes
