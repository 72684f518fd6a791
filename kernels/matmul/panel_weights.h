// Packs a weight matrix into panels, in f32, bf16 or int8, and reads single rows back for an embedding.
#pragma once

#include "quantize.h"

namespace stapes {
namespace {

template <class V, class Product>
struct PanelWeights {
  using P = Panel<V, Product>;
  static constexpr size_t kScaleBytes = P::quantized ? P::columns * sizeof(float) : 0;

  int depth, group, groups;
  size_t panel_bytes;

  PanelWeights(int width, int group_size)
      : depth(round_up(width, kPadding)),
        group(group_size),
        groups(ceil_div(depth, group)),
        panel_bytes(P::bytes(depth) + groups * kScaleBytes) {}
  explicit PanelWeights(const PackedMatrix& matrix) : PanelWeights(matrix.depth, matrix.group) {}

  int group_depth(int g) const { return lesser(group, depth - g * group); }
  // A group is its items, then its scales.
  size_t items_at(int panel, int g) const { return panel * panel_bytes + g * (P::bytes(group) + kScaleBytes); }
  size_t scales_at(int panel, int g) const { return items_at(panel, g) + P::bytes(group_depth(g)); }

  static size_t packed_bytes(const PackedMatrix& matrix) {
    return ceil_div(matrix.outputs, P::columns) * PanelWeights(matrix).panel_bytes;
  }

  static void pack(Pool& pool, const float* matrix, int outputs, int width, int group, uint8_t* packed) {
    const PanelWeights layout(width, group);
    const size_t row_bytes = layout.depth * sizeof(float);
    parallel_for(pool, ceil_div(outputs, P::columns), 3 * row_bytes, [&](int panel, uint8_t* scratch) {
      float* const work = reinterpret_cast<float*>(scratch);
      uint8_t* const items = scratch + row_bytes;
      const GroupStats stats{work + 2 * layout.depth, nullptr, 1};
      memset(packed + layout.items_at(panel, 0), 0, layout.panel_bytes);
      for (int column = 0; column < lesser(P::columns, outputs - panel * P::columns); ++column) {
        quantize_row<V, Product, Side::weights>(matrix + size_t(panel * P::columns + column) * width, width, group,
                                                work, items, stats);
        for (int g = 0; g < layout.groups; ++g) {
          P::insert(packed + layout.items_at(panel, g), column, items + g * group * P::item_bytes,
                    layout.group_depth(g));
          if constexpr (P::quantized) memcpy(packed + layout.scales_at(panel, g) + 4 * column, stats.scales + g, 4);
        }
      }
    });
  }

  // Writes `depth` floats.
  void unpack_row(const uint8_t* packed, int output, float* row) const {
    const int panel = output / P::columns, column = output % P::columns;
    for (int g = 0; g < groups; ++g) {
      const uint8_t* const lanes = packed + items_at(panel, g) + P::lane_bytes * column;
      for (int k = 0, size = group_depth(g); k < size; ++k) {
        const auto item = read<typename Product::Item>(lanes + size_t(k / P::per_lane) * P::step_bytes +
                                                       k % P::per_lane * P::item_bytes);
        if constexpr (P::quantized) {
          const int at = is_rotated(group) ? rotated_index<V, Product>(k - k % V::lanes, size) + k % V::lanes : k;
          row[g * group + at] = int8_t(item - Product::offset) * read<float>(packed + scales_at(panel, g) + 4 * column);
        } else {
          row[g * group + k] = to_float(item);
        }
      }
    }
    if (P::quantized && is_rotated(group))
      for (int i = 0; i < depth; i += kHadamardBlock) rotate_block<true, V>(row + i, row + i);
  }
};

template <class Layout>
void embed(Pool& pool, const EmbedJob& job) {
  constexpr int kRowsPerTask = 4;
  const int width = job.table.depth;
  const Layout layout(job.table);
  parallel_for(pool, ceil_div(job.rows, kRowsPerTask), layout.depth * sizeof(float), [&](int task, uint8_t* scratch) {
    float* const entry = reinterpret_cast<float*>(scratch);
    for (int row = task * kRowsPerTask; row < lesser(job.rows, (task + 1) * kRowsPerTask); ++row) {
      layout.unpack_row(job.table.data, job.ids[row], entry);
      const float* const positional = job.positional + size_t(job.positions[row / job.count] + row % job.count) * width;
      for (int i = 0; i < width; ++i) job.out[size_t(row) * width + i] = entry[i] + positional[i];
    }
  });
}

}  // namespace
}  // namespace stapes
