// The f32 product that convolutions and the LSTM share.
#pragma once

#include "../matmul/tile.h"

namespace stapes {
namespace {

// These networks have layers of 32 outputs, which would leave half of the widest panel empty. So the tile is two
// vectors wide on every instruction set, and takes more rows where that frees registers.
template <class V>
struct NarrowTile {
  static constexpr int lanes = V::lanes, tile_vectors = 2, columns = lanes * tile_vectors;
  static constexpr int rows = lesser(8, V::tile_rows* V::tile_vectors / tile_vectors);
};

template <class V, int Rows>
STAPES_FLAT void multiply_panel(const float* x, size_t x_stride, const uint8_t* panel, int depth, Prefetcher ahead,
                                float* out, size_t out_stride) {
  multiply_tile<NarrowTile<V>, FloatProduct<V>, Rows>(
      reinterpret_cast<const uint8_t*>(x), x_stride * sizeof(float), {}, panel, depth, ahead,
      [&](int row, int column, V sum) { store(out + row * out_stride + column, sum); });
}

template <class V>
class FloatMultiplier {
  using Tile = NarrowTile<V>;
  using P = Panel<Tile, FloatProduct<V>>;

 public:
  static constexpr int columns = Tile::columns, lstm_rows = Tile::rows;

  explicit FloatMultiplier(const SequenceWeights& weight) : outputs_(weight.outputs), depth_(weight.depth) {}

  size_t matrix_bytes() const { return ceil_div(outputs_, columns) * P::bytes(depth_); }
  size_t scratch_bytes(int) const { return 0; }

  // out = x * matrix'. Rows of `x` may overlap, and a row of `out` has room for whole panels.
  void multiply(const float* x, size_t x_stride, int rows, const uint8_t* matrix, float* out, size_t out_stride,
                uint8_t*) const {
    const int tiles = ceil_div(rows, Tile::rows);
    const size_t size = P::bytes(depth_);
    for (int column = 0; column < outputs_; column += columns, matrix += size)
      for (int tile = 0, row = 0; tile < tiles; ++tile, row += Tile::rows)
        with_constant<Tile::rows>(lesser(Tile::rows, rows - row), [&](auto height) {
          multiply_panel<V, decltype(height)::value>(x + row * x_stride, x_stride, matrix, depth_,
                                                     Prefetcher::shared<P>(matrix, size, matrix + size, tile, tiles),
                                                     out + row * out_stride + column, out_stride);
        });
  }

 private:
  const int outputs_, depth_;
};

}  // namespace
}  // namespace stapes
