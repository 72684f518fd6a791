// Weights of 4 or 5 bits, multiplied as they were quantized: blocks of integer levels, each block with a scale and a
// floor. GGML's Q4_1 and Q5_1 call these the quants, d and m.
#pragma once

#include "quantize.h"

namespace stapes {
namespace {

// The product that activations are quantized for. Levels are small and never negative, so they need no offset.
template <class Bytes>
struct LevelProduct {
  using Item = uint8_t;
  static constexpr int rows = Bytes::rows, limit = Bytes::limit, offset = 0;
};

// Quantized rows of activations. Their scales are laid out (block, row), and their sums (row, block).
struct BlockRows {
  const uint8_t* items;
  size_t row_bytes;
  const float* scales;
  size_t scale_stride;
  const int32_t* sums;
  size_t sum_stride;

  STAPES_INLINE BlockRows from(int row, int block) const {
    return {items + row * row_bytes + block * kQuantBlock,
            row_bytes,
            scales + block * scale_stride + row,
            scale_stride,
            sums + row * sum_stride + block,
            sum_stride};
  }
};

// A panel is one step of units, and then its blocks. A block is four steps of two levels a byte, for 5 bits a
// step of the top bits, and a step with the scale and the floor as 16-bit multiples of their column's unit.
template <class V, class Bytes, int Bits>
struct BlockWeights {
  using P = Panel<V, Bytes>;
  using Sum = typename Bytes::Sum;
  static constexpr int kSteps = kQuantBlock / 4, kTopBitsAt = kSteps / 2 * P::step_bytes;
  static constexpr int kFactorsAt = kTopBitsAt + (Bits - 4) * P::step_bytes, kBlockBytes = kFactorsAt + P::step_bytes;
  // A floor spans up to all the levels, so it counts in that many units.
  static constexpr int kLevels = 1 << Bits;
  static constexpr int group = kQuantBlock;

  int depth, groups;
  size_t panel_bytes;

  explicit BlockWeights(int width)
      : depth(round_up(width, kPadding)),
        groups(depth / kQuantBlock),
        panel_bytes(P::step_bytes + groups * kBlockBytes) {}
  explicit BlockWeights(const PackedMatrix& matrix) : BlockWeights(matrix.depth) {}

  static size_t packed_bytes(const PackedMatrix& matrix) {
    return ceil_div(matrix.outputs, P::columns) * BlockWeights(matrix).panel_bytes;
  }

  static void pack(Pool& pool, const PackBlocksJob& job) {
    const BlockWeights layout(job.depth);
    parallel_for(pool, ceil_div(job.outputs, P::columns), 0, [&](int panel, uint8_t*) {
      uint8_t* const target = job.packed + panel * layout.panel_bytes;
      memset(target, 0, layout.panel_bytes);
      for (int column = 0; column < lesser(P::columns, job.outputs - panel * P::columns); ++column)
        pack_row(job, panel * P::columns + column, target + 4 * column);
    });
  }

  // Writes `depth` floats.
  void unpack_row(const uint8_t* packed, int output, float* row) const {
    const uint8_t* lanes = packed + output / P::columns * panel_bytes + output % P::columns * 4;
    const float unit = read<float>(lanes);
    lanes += P::step_bytes;
    for (int block = 0; block < groups; ++block, lanes += kBlockBytes, row += kQuantBlock) {
      const int scale = read<int16_t>(lanes + kFactorsAt), floor = read<int16_t>(lanes + kFactorsAt + 2) * kLevels;
      for (int i = 0; i < kQuantBlock; ++i) {
        const int step = i / 4;
        int level = lanes[step / 2 * P::step_bytes + i % 4] >> step % 2 * 4 & 15;
        if constexpr (Bits == 5) level |= (lanes[kTopBitsAt + i % 4] >> step & 1) << 4;
        row[i] = float(level * scale + floor) * unit;
      }
    }
  }

  // Writes (count, columns) results, each summed in the order of the depth.
  void multiply(const BlockRows& rows, int count, const uint8_t* panel, float* out) const {
    const uint8_t* const blocks = panel + P::step_bytes;
    const int tiles = ceil_div(count, Bytes::rows);
    memset(out, 0, count * P::step_bytes);
    if (tiles == 1) {
      with_constant<Bytes::rows>(count, [&](auto height) {
        add_blocks<decltype(height)::value, PackedBlock>(rows, blocks, groups, Prefetcher::streaming<P>(blocks), out);
      });
    } else {
      // Several tiles share the work of unpacking a few blocks, which stay in the first-level cache.
      constexpr int kBlocksAtOnce = 4;
      alignas(kCacheLine) uint8_t unpacked[kBlocksAtOnce * UnpackedBlock::bytes];
      for (int first = 0; first < groups; first += kBlocksAtOnce) {
        const uint8_t* const some = blocks + first * PackedBlock::bytes;
        const int size = lesser(kBlocksAtOnce, groups - first), bytes = size * PackedBlock::bytes;
        for (int b = 0; b < size; ++b)
          unpack_block({some + b * PackedBlock::bytes}, unpacked + b * UnpackedBlock::bytes);
        for (int tile = 0; tile < tiles; ++tile) {
          const int row = split_point(count, tiles, tile);
          with_constant<Bytes::rows>(split_point(count, tiles, tile + 1) - row, [&](auto height) {
            add_blocks<decltype(height)::value, UnpackedBlock>(
                rows.from(row, first), unpacked, size,
                Prefetcher::shared<P>(some, bytes, some + 2 * bytes, tile, tiles), out + row * P::columns);
          });
        }
      }
    }
    for (int i = 0; i < count * P::columns; i += V::lanes)
      store(out + i, V::load(out + i) * V::load(reinterpret_cast<const float*>(panel) + i % P::columns));
  }

 private:
  static void pack_row(const PackBlocksJob& job, size_t output, uint8_t* lanes) {
    const int blocks = job.depth / kQuantBlock;
    const float *const scales = job.scales + output * blocks, *const floors = job.floors + output * blocks;
    float amax = 1e-30f;
    for (int b = 0; b < blocks; ++b) amax = greater(amax, greater(fabsf(scales[b]), fabsf(floors[b]) / kLevels));
    const float unit = amax / 32767;
    memcpy(lanes, &unit, 4);
    lanes += P::step_bytes;
    for (int b = 0; b < blocks; ++b, lanes += kBlockBytes) {
      uint32_t top_bits = 0;
      for (int step = 0; step < kSteps; step += 2) {
        const uint8_t* const levels = job.levels + output * job.depth + b * kQuantBlock + 4 * step;
        const uint32_t first = read<uint32_t>(levels), second = read<uint32_t>(levels + 4);
        const uint32_t both = (first & 0x0f0f0f0f) | (second & 0x0f0f0f0f) << 4;
        memcpy(lanes + step / 2 * P::step_bytes, &both, 4);
        top_bits |= (first >> 4 & 0x01010101) << step | (second >> 4 & 0x01010101) << (step + 1);
      }
      if constexpr (Bits == 5) memcpy(lanes + kTopBitsAt, &top_bits, 4);
      const int16_t factors[] = {int16_t(lrintf(scales[b] / unit)), int16_t(lrintf(floors[b] / kLevels / unit))};
      memcpy(lanes + kFactorsAt, factors, 4);
    }
  }

  // A block as it is packed. Each function gives one vector's columns, and `levels` gives a byte for each.
  struct PackedBlock {
    static constexpr int bytes = kBlockBytes;
    const uint8_t* at;

    STAPES_INLINE Sum lanes(int offset, int v) const { return Bytes::lanes(at + offset + 4 * V::lanes * v); }
    STAPES_INLINE Sum levels(int step, int v) const {
      const Sum low = Bytes::masked(Bytes::shifted(lanes(step / 2 * P::step_bytes, v), step % 2 * -4), 0x0f0f0f0f);
      if constexpr (Bits == 4) return low;
      else return Bytes::merged(low, Bytes::masked(Bytes::shifted(lanes(kTopBitsAt, v), 4 - step), 0x10101010));
    }
    STAPES_INLINE V scale(int v) const {
      return Bytes::finish(Bytes::shifted(Bytes::shifted(lanes(kFactorsAt, v), 16), -16));
    }
    STAPES_INLINE V floor(int v) const {
      return Bytes::finish(Bytes::shifted(Bytes::shifted(lanes(kFactorsAt, v), -16), Bits));
    }
  };

  // The same, with every level a byte and every factor a float.
  struct UnpackedBlock {
    static constexpr int bytes = (kSteps + 2) * P::step_bytes;
    const uint8_t* at;

    static constexpr int offset(int step, int v) { return step * P::step_bytes + 4 * V::lanes * v; }
    STAPES_INLINE Sum levels(int step, int v) const { return Bytes::lanes(at + offset(step, v)); }
    STAPES_INLINE V scale(int v) const { return read<V>(at + offset(kSteps, v)); }
    STAPES_INLINE V floor(int v) const { return read<V>(at + offset(kSteps + 1, v)); }
  };

  static STAPES_FLAT void unpack_block(PackedBlock block, uint8_t* unpacked) {
    unroll<V::tile_vectors>([&](int v) {
      const auto put = [&](int step, auto value) {
        memcpy(unpacked + UnpackedBlock::offset(step, v), &value, sizeof value);
      };
      unroll<kSteps>([&](int step) { put(step, block.levels(step, v)); });
      put(kSteps, block.scale(v));
      put(kSteps + 1, block.floor(v));
    });
  }

  template <int Rows, class Form>
  static STAPES_FLAT void add_blocks(BlockRows rows, const uint8_t* first, int count, Prefetcher ahead, float* out) {
    for (Form block{first}; count > 0; --count, block.at += Form::bytes, rows = rows.from(0, 1)) {
      Sum sums[Rows][V::tile_vectors];
      sum_levels<Rows>(sums, rows, block, ahead);
      unroll<V::tile_vectors>([&](int v) {
        const V scale = block.scale(v), floor = block.floor(v);
        unroll<Rows>([&](int r) {
          const V total = Bytes::finish(Bytes::start(rows.sums[r * rows.sum_stride]));
          const V product = mul_add(Bytes::finish(sums[r][v]), scale, total * floor);
          float* const target = out + r * P::columns + v * V::lanes;
          store(target, mul_add(product, V::splat(rows.scales[r]), V::load(target)));
        });
      });
    }
  }

  template <int Rows, class Sums, class Form>
  static STAPES_INLINE void sum_levels(Sums& sums, const BlockRows& rows, Form block, Prefetcher& ahead) {
    constexpr int kVectors = V::tile_vectors;
    // A product that sums in halves can add this many steps before 16 bits overflow.
    constexpr int kSpan = kSumsInHalves<Bytes> ? lesser(kSteps, 32767 / (2 * 127 * (kLevels - 1))) : kSteps;
    const auto each = [](auto body) { unroll<Rows>([&](int r) { unroll<kVectors>([&](int v) { body(r, v); }); }); };
    unroll<kSteps / kSpan>([&](int span) {
      Sum parts[Rows][kVectors];
      each([&](int r, int v) { parts[r][v] = Bytes::start(0); });
      unroll<kSpan>([&](int index) {
        const int step = span * kSpan + index;
        if (step < kBlockBytes / P::step_bytes) ahead.step<P>();
        compiler_barrier();
        Sum levels[kVectors];
        unroll<kVectors>([&](int v) { levels[v] = block.levels(step, v); });
        unroll<Rows>([&](int r) {
          const auto activations = Bytes::activations(rows.items + r * rows.row_bytes + 4 * step);
          unroll<kVectors>([&](int v) { parts[r][v] = Bytes::add(parts[r][v], activations, Bytes::bytes(levels[v])); });
        });
      });
      each([&](int r, int v) {
        if constexpr (kSumsInHalves<Bytes>)
          sums[r][v] = Bytes::add_halves(span ? sums[r][v] : Bytes::start(0), parts[r][v]);
        else sums[r][v] = parts[r][v];
      });
    });
  }
};

}  // namespace
}  // namespace stapes
