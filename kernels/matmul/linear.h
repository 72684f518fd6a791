// The matrix product (GEMM), fused with the layer norm before it and the bias, nonlinearity and residual after it.
#pragma once

#include "block_weights.h"
#include "panel_weights.h"

namespace stapes {
namespace {

template <class V, class Product, class Layout>
class Linear {
  using P = Panel<V, Product>;
  // A block of rows stays in the second-level cache while the panels pass by.
  static constexpr int kBlockRows = 96 / Product::rows * Product::rows;
  // With fewer rows than this, sharing out their quantization costs more than it saves.
  static constexpr int kRowsPerQuantizeTask = 8;

 public:
  static void run(Pool& pool, const LinearJob& job) {
    const Linear linear(job);
    const int threads = thread_count(pool), tiles = ceil_div(job.rows, Product::rows);
    const int panels = ceil_div(job.weight.outputs, P::columns);
    const int blocks = ceil_div(job.rows, kBlockRows);

    if (blocks >= 2 * threads) {
      // Each task quantizes its own rows, which then never leave its core.
      const int tasks = lesser(round_up(blocks, threads), tiles);
      parallel_for(pool, tasks, linear.work_bytes() + linear.quantized_bytes(kBlockRows),
                   [&](int task, uint8_t* scratch) {
                     const int begin = linear.first_row(tasks, task), end = linear.first_row(tasks, task + 1);
                     const QuantizedRows rows = linear.lay_out(scratch + linear.work_bytes(), begin, end - begin);
                     linear.quantize(rows, begin, end, scratch);
                     linear.multiply(linear.weights_, rows, begin, end, 0, panels, scratch);
                   });
      return;
    }

    const QuantizedRows rows = linear.lay_out(shared_scratch(pool, linear.quantized_bytes(job.rows)), 0, job.rows);
    const int parts = lesser(ceil_div(job.rows, kRowsPerQuantizeTask), threads);
    parallel_for(pool, parts, linear.work_bytes(), [&](int part, uint8_t* scratch) {
      linear.quantize(rows, split_point(job.rows, parts, part), split_point(job.rows, parts, part + 1), scratch);
    });
    // Long streams of weights prefetch best, and several tasks a thread even out a slow thread.
    constexpr size_t kTaskBytes = 512 << 10;
    const int wanted = int(lesser<size_t>(panels * linear.weights_.panel_bytes / kTaskBytes + 1, 8 * threads));
    const int strips = lesser(round_up(wanted, threads), panels);
    parallel_for(pool, blocks * strips, linear.work_bytes(), [&](int task, uint8_t* scratch) {
      const int block = task / strips, strip = task % strips;
      linear.multiply(linear.weights_, rows, linear.first_row(blocks, block), linear.first_row(blocks, block + 1),
                      split_point(panels, strips, strip), split_point(panels, strips, strip + 1), scratch);
    });
  }

 private:
  // Rows `first` to `first + count`. Scales are laid out (group, row), and sums (row, span).
  struct QuantizedRows {
    uint8_t* items;
    float* scales;
    int32_t* sums;
    int first, count;
  };

  explicit Linear(const LinearJob& job)
      : job_(job),
        weights_(job.weight),
        // The odd line keeps a tile's rows out of one cache set.
        row_bytes_(size_t(weights_.depth) * P::item_bytes + kCacheLine) {}

  size_t work_bytes() const { return greater(weights_.depth, kBlockRows * P::columns) * sizeof(float); }
  size_t quantized_bytes(int rows) const { return rows * (row_bytes_ + 4 * (weights_.groups + spans())); }
  int span() const { return sum_span<Product>(weights_.group); }
  size_t spans() const { return ceil_div(weights_.depth, span()); }

  int first_row(int blocks, int block) const {
    return lesser(split_point(ceil_div(job_.rows, Product::rows), blocks, block) * Product::rows, job_.rows);
  }

  QuantizedRows lay_out(uint8_t* memory, int first, int count) const {
    uint8_t* const scales = memory + count * row_bytes_;
    uint8_t* const sums = scales + size_t(count) * weights_.groups * sizeof(float);
    return {memory, reinterpret_cast<float*>(scales), reinterpret_cast<int32_t*>(sums), first, count};
  }

  void quantize(const QuantizedRows& rows, int begin, int end, uint8_t* scratch) const {
    float* const work = reinterpret_cast<float*>(scratch);
    for (int row = begin; row < end; ++row) {
      const float* x = job_.x + row * job_.x_stride;
      if (job_.norm.gain) {
        layer_norm_row<V>(x, job_.weight.depth, job_.norm, work);
        x = work;
      }
      const int at = row - rows.first;
      quantize_row<V, Product, Side::activations>(x, job_.weight.depth, weights_.group, work,
                                                  rows.items + at * row_bytes_,
                                                  {rows.scales + at, rows.sums + at * spans(), size_t(rows.count)});
    }
  }

  void multiply(const PanelWeights<V, Product>& weights, const QuantizedRows& rows, int begin, int end, int first_panel,
                int end_panel, uint8_t* scratch) const {
    for (int panel = first_panel; panel < end_panel; ++panel)
      for (int g = 0; g < weights.groups; ++g)
        add_group(weights, panel, g, rows, begin, end, reinterpret_cast<float*>(scratch));
  }

  template <class Bytes, int Bits>
  void multiply(const BlockWeights<V, Bytes, Bits>& weights, const QuantizedRows& rows, int begin, int end,
                int first_panel, int end_panel, uint8_t* scratch) const {
    const BlockRows all{rows.items, row_bytes_, rows.scales, size_t(rows.count), rows.sums, spans()};
    float* const sums = reinterpret_cast<float*>(scratch);
    for (int panel = first_panel; panel < end_panel; ++panel) {
      prefetch_result(begin, end - begin, panel);
      weights.multiply(all.from(begin - rows.first, 0), end - begin, job_.weight.data + panel * weights.panel_bytes,
                       sums);
      write_result(sums, begin, end - begin, panel);
    }
  }

  // Adds one group of a panel to the sums of rows `begin` to `end`, and after the last group writes their results.
  STAPES_FLAT void add_group(const PanelWeights<V, Product>& weights, int panel, int g, const QuantizedRows& rows,
                             int begin, int end, float* all_sums) const {
    const uint8_t* const items = job_.weight.data + weights.items_at(panel, g);
    const uint8_t* const scales = job_.weight.data + weights.scales_at(panel, g);
    const int depth = weights.group_depth(g), tiles = ceil_div(end - begin, Product::rows), at = begin - rows.first;
    const bool last = g + 1 == weights.groups;
    const uint8_t* row_items = rows.items + at * row_bytes_ + g * weights.group * P::item_bytes;
    const float* row_scales = rows.scales + size_t(g) * rows.count + at;
    RowSums row_sums{rows.sums + at * spans() + g * (weights.group / span()), spans(), span()};
    Prefetcher ahead = Prefetcher::shared<P>(items, P::bytes(depth), scales + weights.kScaleBytes, 0, tiles);
    for (int row = begin; row < end; row += Product::rows) {
      const int count = lesser(Product::rows, end - row);
      float* const sums = all_sums + (weights.groups == 1 ? 0 : row - begin) * P::columns;
      if (last) prefetch_result(row, count, panel);
      with_constant<Product::rows>(count, [&](auto height) {
        multiply_tile<V, Product, decltype(height)::value>(
            row_items, row_bytes_, row_sums, items, depth, ahead, [&](int r, int column, V sum) {
              if constexpr (P::quantized)
                sum = sum * V::splat(row_scales[r]) * V::load(reinterpret_cast<const float*>(scales) + column);
              float* const target = sums + r * P::columns + column;
              store(target, g == 0 ? sum : sum + V::load(target));
            });
      });
      if (last) write_result(sums, row, count, panel);
      row_items += Product::rows * row_bytes_;
      row_scales += Product::rows;
      row_sums.at += Product::rows * row_sums.stride;
      ahead.address += ahead.stride * (depth / P::per_lane);
    }
  }

  // Asks for the lines that write_result needs, which then arrive while the tile is multiplied.
  STAPES_INLINE void prefetch_result(int first_row, int count, int panel) const {
    for (int row = first_row; row < first_row + count; ++row) {
      const size_t at = row * job_.out_stride + panel * P::columns;
      for (int line = 0; line < P::columns * int(sizeof(float)); line += kCacheLine) {
        prefetch(reinterpret_cast<uintptr_t>(job_.out + at) + line);
        if (job_.residual) prefetch(reinterpret_cast<uintptr_t>(job_.residual + at) + line);
      }
    }
  }

  STAPES_FLAT void write_result(const float* sums, int first_row, int count, int panel) const {
    const LinearJob job = job_;
    const int first = panel * P::columns;
    const auto write = [&](int columns) {
      for (int r = 0; r < count; ++r) {
        const size_t at = (first_row + r) * job.out_stride + first;
        unroll<V::tile_vectors>([&](int v) {
          const int c = v * V::lanes, left = columns - c;
          if (left <= 0) return;
          V y = V::load(sums + r * P::columns + c);
          if (job.bias) y = y + load_partial<V>(job.bias + first + c, left);
          y = activate<P::precise>(job.nonlinearity, y);
          if (job.residual) y = y + load_partial<V>(job.residual + at + c, left);
          store_partial(job.out + at + c, y, left);
        });
      }
    };
    // A constant width lets the compiler drop the partial loads.
    if (job.weight.outputs - first >= P::columns) write(P::columns);
    else write(job.weight.outputs - first);
  }

  const LinearJob& job_;
  const Layout weights_;
  const size_t row_bytes_;
};

}  // namespace
}  // namespace stapes
