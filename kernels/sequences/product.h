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
STAPES_FLAT void multiply_panel(const float* x, size_t x_stride, const float* panel, int depth, Prefetcher ahead,
                                float* out, size_t out_stride) {
  multiply_tile<NarrowTile<V>, FloatProduct<V>, Rows>(
      reinterpret_cast<const uint8_t*>(x), x_stride * sizeof(float), {}, reinterpret_cast<const uint8_t*>(panel), depth,
      ahead, [&](int row, int column, V sum) { store(out + row * out_stride + column, sum); });
}

// out = x * weight'. A row of `out` has room for whole panels.
template <class V>
void multiply_rows(const float* x, size_t x_stride, int rows, FloatPanels weight, float* out, size_t out_stride) {
  using Tile = NarrowTile<V>;
  using P = Panel<Tile, FloatProduct<V>>;
  const int tiles = ceil_div(rows, Tile::rows);
  for (int column = 0; column < weight.outputs; column += Tile::columns) {
    const float* const panel = weight.data + size_t(column) * weight.depth;
    const uint8_t* const bytes = reinterpret_cast<const uint8_t*>(panel);
    const size_t size = P::bytes(weight.depth);
    for (int tile = 0, row = 0; tile < tiles; ++tile, row += Tile::rows)
      with_constant<Tile::rows>(lesser(Tile::rows, rows - row), [&](auto height) {
        multiply_panel<V, decltype(height)::value>(x + row * x_stride, x_stride, panel, weight.depth,
                                                   Prefetcher::shared<P>(bytes, size, bytes + size, tile, tiles),
                                                   out + row * out_stride + column, out_stride);
      });
  }
}

}  // namespace
}  // namespace stapes
