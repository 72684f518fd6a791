// Gates: the gated linear unit, and an LSTM's cell.
#pragma once

#include "elementwise.h"

namespace stapes {
namespace {

template <class V>
STAPES_FLAT void glu_row(const float* x, int width, float* out) {
  for_each_vector<V>(width, [&](int i, int left) {
    store_partial(out + i, load_partial<V>(x + i, left) / sigmoid_divisor<true>(load_partial<V>(x + width + i, left)),
                  left);
  });
}

template <class V>
void glu(Pool& pool, const GluJob& job) {
  constexpr int kRowsPerTask = 16;
  parallel_for(pool, ceil_div(job.rows, kRowsPerTask), 0, [&](int task, uint8_t*) {
    for (int row = task * kRowsPerTask; row < lesser(job.rows, (task + 1) * kRowsPerTask); ++row)
      glu_row<V>(job.x + size_t(row) * 2 * job.width, job.width, job.out + size_t(row) * job.width);
  });
}

// gates(index, left) loads from a row of the gates i, f, g and o. `new_cell` may be `cell`.
template <class V, class Gates>
STAPES_INLINE void update_cell(int size, const float* cell, float* new_hidden, float* new_cell, Gates gates) {
  for_each_vector<V>(size, [&](int i, int left) {
    const auto gate = [&](int g) { return gates(g * size + i, left); };
    const V kept = sigmoid(gate(1)) * load_partial<V>(cell + i, left);
    const V memory = mul_add(sigmoid(gate(0)), hyperbolic_tangent(gate(2)), kept);
    store_partial(new_cell + i, memory, left);
    store_partial(new_hidden + i, sigmoid(gate(3)) * hyperbolic_tangent(memory), left);
  });
}

// On the caller's thread: a row takes less time than waking another.
template <class V>
STAPES_FLAT void lstm_cell(Pool&, const LstmCellJob& job) {
  for (size_t at = 0; at < size_t(job.rows) * job.size; at += job.size)
    update_cell<V>(job.size, job.cell + at, job.new_hidden + at, job.new_cell + at,
                   [&](int index, int left) { return load_partial<V>(job.gates + 4 * at + index, left); });
}

}  // namespace
}  // namespace stapes
