// The int8 product that convolutions and the LSTM share, on the weights and rows of the linear layers.
#pragma once

#include "../matmul/panel_weights.h"

namespace stapes {
namespace {

template <class V, class Product>
class QuantizedMultiplier {
  using P = Panel<V, Product>;

 public:
  static constexpr int columns = P::columns, lstm_rows = 12;

  // A row has one scale, so the weights are one group.
  explicit QuantizedMultiplier(const SequenceWeights& weight)
      : outputs_(weight.outputs), width_(weight.depth), layout_(width_, round_up(width_, kPadding)) {}

  size_t matrix_bytes() const { return ceil_div(outputs_, columns) * layout_.panel_bytes; }
  size_t scratch_bytes(int rows) const { return 4 * layout_.depth + rows * (row_bytes() + 4 * (1 + spans())); }

  // out = x * matrix'. A row of `out` has room for whole panels.
  void multiply(const float* x, size_t x_stride, int rows, const uint8_t* matrix, float* out, size_t out_stride,
                uint8_t* scratch) const {
    uint8_t* const items = scratch + 4 * layout_.depth;
    float* const scales = reinterpret_cast<float*>(items + rows * row_bytes());
    int32_t* const sums = reinterpret_cast<int32_t*>(scales + rows);
    for (int row = 0; row < rows; ++row)
      quantize_row<V, Product, Side::activations>(x + row * x_stride, width_, layout_.group,
                                                  reinterpret_cast<float*>(scratch), items + row * row_bytes(),
                                                  {scales + row, sums + row * spans(), 1});
    for (int panel = 0; panel * columns < outputs_; ++panel)
      multiply_panel(items, scales, sums, rows, matrix + layout_.items_at(panel, 0), out + panel * columns, out_stride);
  }

 private:
  // The odd line keeps a tile's rows out of one cache set.
  size_t row_bytes() const { return layout_.depth + kCacheLine; }
  int span() const { return sum_span<Product>(layout_.group); }
  size_t spans() const { return layout_.depth / span(); }

  STAPES_FLAT void multiply_panel(const uint8_t* items, const float* scales, const int32_t* sums, int rows,
                                  const uint8_t* panel, float* out, size_t out_stride) const {
    const int depth = layout_.depth, tiles = ceil_div(rows, Product::rows), height = ceil_div(rows, tiles);
    const size_t item_stride = row_bytes(), sum_stride = spans();
    const float* const column_scales = reinterpret_cast<const float*>(panel + P::bytes(depth));
    Prefetcher ahead = Prefetcher::shared<P>(panel, P::bytes(depth), panel + layout_.panel_bytes, 0, tiles);
    for (int row = 0; row < rows; row += height, ahead.address += ahead.stride * (depth / P::per_lane))
      with_constant<Product::rows>(lesser(height, rows - row), [&](auto count) {
        multiply_tile<V, Product, decltype(count)::value>(
            items + row * item_stride, item_stride, {sums + row * sum_stride, sum_stride, span()}, panel, depth, ahead,
            [&](int r, int column, V sum) {
              store(out + (row + r) * out_stride + column,
                    sum * V::splat(scales[row + r]) * V::load(column_scales + column));
            });
      });
  }

  const int outputs_, width_;
  const PanelWeights<V, Product> layout_;
};

}  // namespace
}  // namespace stapes
