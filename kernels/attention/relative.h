// Transformer-XL's relative positions, as a term of flash.h's scores. A task multiplies its queries by the distances
// that they can meet. Each query then reads its row from one place further left, which is the "relative shift".
#pragma once

#include "../matmul/panel_weights.h"
#include "flash.h"

namespace stapes {
namespace {

template <class V, class Product>
class RelativePositions {
  using P = Panel<V, Product>;

 public:
  explicit RelativePositions(const RelativeAttentionJob& job) : job_(job), weights_(job.positions) {}

  size_t scratch_bytes(int rows) const { return rows * row_floats(rows) * sizeof(float); }

  STAPES_FLAT void prepare(const QuantizedQueries& queries, uint8_t* scratch) {
    const int length = job_.attention.rows;
    const size_t stride = row_floats(queries.count), row_bytes = weights_.depth * P::item_bytes;
    // The output for the first query and the first key, and the panels from the last query's first key on.
    const int origin = (2 * queries.head + 1) * job_.reach - queries.first;
    const int begin = (origin - queries.count + 1) / P::columns * P::columns,
              end = round_up(origin + length, P::columns);
    float* const scores = reinterpret_cast<float*>(scratch);
    for (int output = begin; output < end; output += P::columns) {
      const uint8_t* const panel = job_.positions.data + weights_.items_at(output / P::columns, 0);
      const float* const scales =
          reinterpret_cast<const float*>(job_.positions.data + weights_.scales_at(output / P::columns, 0));
      const float* const biases = job_.position_biases + output;
      const V bias_scale = V::splat(kLog2E / sqrtf(float(job_.attention.heads.size)));
      for (int row = 0; row < queries.count; row += Product::rows)
        with_constant<Product::rows>(lesser(Product::rows, queries.count - row), [&](auto height) {
          const RowSums sums{queries.sums.at + row * queries.sums.stride, queries.sums.stride, queries.sums.span};
          multiply_tile<V, Product, decltype(height)::value>(
              queries.items + row * row_bytes, row_bytes, sums, panel, weights_.depth, Prefetcher::streaming<P>(panel),
              [&](int r, int c, V score) {
                if constexpr (P::quantized) score = score * V::load(scales + c);
                store(scores + (row + r) * stride + (output - begin) + c,
                      mul_add(score, V::splat(queries.scales[row + r]), V::load(biases + c) * bias_scale));
              });
        });
    }
    // Keys that only pad a block have a score of minus infinity, which must not meet a NaN.
    for (int row = 0; row < queries.count; ++row)
      memset(scores + row * stride + (end - begin), 0, kPadding * sizeof(float));
    shifted_ = scores + (origin - begin);
    shifted_stride_ = stride - 1;
  }

  STAPES_INLINE V add(V score, int row, int key) const {
    return score + V::load(shifted_ + row * shifted_stride_ + key);
  }

 private:
  // Room for whole panels at both ends, and for the padding's zeros.
  size_t row_floats(int rows) const { return round_up(job_.attention.rows + rows, P::columns) + P::columns + kPadding; }

  const RelativeAttentionJob& job_;
  const PanelWeights<V, Product> weights_;
  const float* shifted_ = nullptr;
  size_t shifted_stride_ = 0;
};

template <class V, class QK, class PV>
void relative_attention(Pool& pool, const RelativeAttentionJob& job) {
  using Positions = RelativePositions<V, QK>;
  FlashAttention<V, QK, PV, Positions>::run_with(pool, job.attention, Positions(job));
}

}  // namespace
}  // namespace stapes
