// The top k values and the logsumexp of spans of a long row, such as a row of logits.
#pragma once

#include "vector_math.h"

namespace stapes {
namespace {

// Inserts a value that belongs in the top k. Keeps `top` in falling order, and the earlier of equal values first.
STAPES_INLINE void insert_top(float value, int column, int k, float* top, int32_t* columns) {
  if (!(value > top[k - 1])) return;
  int rank = k - 1;
  for (; rank > 0 && value > top[rank - 1]; --rank) {
    top[rank] = top[rank - 1];
    columns[rank] = columns[rank - 1];
  }
  top[rank] = value;
  columns[rank] = column;
}

template <class V>
STAPES_FLAT float reduce_span(const float* row, int begin, int end, int k, float* top, int32_t* columns) {
  // Few chunks hold a candidate, and one comparison dismisses each of the others.
  constexpr int kChunk = 128;
  for (int rank = 0; rank < k; ++rank) {
    top[rank] = -INFINITY;
    columns[rank] = -1;
  }
  for (int first = begin; first < end; first += kChunk) {
    const int count = lesser(kChunk, end - first);
    if (max_row<V>(row + first, count) > top[k - 1])
      for (int column = first; column < first + count; ++column) insert_top(row[column], column, k, top, columns);
  }
  if (columns[0] < 0) return -INFINITY;
  const V max_value = V::splat(top[0]);
  const float total = sum_row<V>(row + begin, end - begin, -INFINITY,
                                 [&](V sum, V x) { return sum + fast_exp2<true>((x - max_value) * V::splat(kLog2E)); });
  return top[0] + logf(total);
}

template <class V>
void topk_logsumexp(Pool& pool, const TopKJob& job) {
  parallel_for(pool, job.rows, 0, [&](int row, uint8_t*) {
    for (int span = row * job.spans_per_row; span < (row + 1) * job.spans_per_row; ++span)
      job.log_sums[span] =
          reduce_span<V>(job.values + size_t(row) * job.width, job.spans[2 * span], job.spans[2 * span + 1], job.k,
                         job.top_values + size_t(span) * job.k, job.top_columns + size_t(span) * job.k);
  });
}

}  // namespace
}  // namespace stapes
