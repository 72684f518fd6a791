// Packs one window of a KV cache for flash.h, head by head and in blocks of keys.
#pragma once

#include "../matmul/quantize.h"

namespace stapes {
namespace {

// QK is the product of queries and keys, and PV that of probabilities and values.
//
// Keys and values are stored less their means. The keys' mean moves every score of a query alike, and
// the values' mean is added back to the result. What is left is smaller, and so loses less in 8 bits,
// as with the smoothed keys of SageAttention.
template <class V, class QK, class PV>
struct PackedKV {
  using P = Panel<V, QK>;
  static constexpr int kBlockKeys = 128;

  int depth;  // a head's size, padded
  int length;

  PackedKV(int keys, Heads heads) : depth(round_up(heads.size, kPadding)), length(keys) {}

  // A block is: panels of keys, the keys' scales, their biases, panels of values, the values' scales.
  struct Block {
    int keys;  // padded
    size_t key_panels, key_scales, biases, value_panels, value_scales, end;
  };

  size_t block_bytes(int keys) const { return 2 * size_t(keys) * depth * P::item_bytes + (2 * keys + depth) * 4; }
  int blocks() const { return ceil_div(length, kBlockKeys); }

  // Returns a block's offsets from the start of its head, which holds the values' mean.
  Block block(int index) const {
    Block b;
    b.keys = round_up(lesser(kBlockKeys, length - index * kBlockKeys), kPadding);
    b.key_panels = depth * sizeof(float) + index * block_bytes(kBlockKeys);
    b.key_scales = b.key_panels + size_t(b.keys) * depth * P::item_bytes;
    b.biases = b.key_scales + b.keys * sizeof(float);
    b.value_panels = b.biases + b.keys * sizeof(float);
    b.value_scales = b.value_panels + size_t(b.keys) * depth * P::item_bytes;
    b.end = b.value_scales + depth * sizeof(float);
    return b;
  }

  size_t head_bytes() const { return block(blocks() - 1).end; }

  static size_t bytes(int length, Heads heads) { return PackedKV(length, heads).head_bytes() * heads.count; }

  static void pack_kv(Pool& pool, const PackKVJob& job) {
    const PackedKV layout(job.length, job.heads);
    const size_t row_bytes = layout.depth * sizeof(float);
    // Each head's keys and its values are a task each.
    parallel_for(
        pool, 2 * job.heads.count, (round_up(job.length, kPadding) + 8) * row_bytes, [&](int task, uint8_t* scratch) {
          const int head = task / 2;
          uint8_t* const target = job.packed_kv + head * layout.head_bytes();
          float* const mean = reinterpret_cast<float*>(task % 2 ? target : scratch);
          float* const work = reinterpret_cast<float*>(scratch + row_bytes);
          float* const rows = reinterpret_cast<float*>(scratch + 8 * row_bytes);
          layout.gather(job.parts, (task % 2 * job.heads.count + head) * job.heads.size, job.heads.size, rows, mean);
          for (int index = 0; index < layout.blocks(); ++index) {
            const int first = index * kBlockKeys, count = lesser(kBlockKeys, job.length - first);
            float* const block_rows = rows + size_t(first) * layout.depth;
            if (task % 2) layout.pack_values(block_rows, count, mean, work, target, layout.block(index));
            else
              layout.pack_keys(block_rows, count, mean, job.bias ? job.bias + first : nullptr, work, target,
                               layout.block(index));
          }
        });
  }

 private:
  // Copies one head's rows together, padded with zeros, and takes their mean.
  STAPES_FLAT void gather(const KeysAndValues (&parts)[2], int column, int size, float* rows, float* mean) const {
    constexpr int kRowsAhead = 12;
    for (int chunk = 0; chunk < depth; chunk += kPadding) {
      V sums[kPadding / V::lanes];
      unroll<kPadding / V::lanes>([&](int v) { sums[v] = V::splat(0); });
      const auto copy = [&](int width) {
        for (int key = 0; key < length; ++key) {
          const bool second = key >= parts[0].count;
          const size_t stride = parts[second].stride;
          const float* const row = parts[second].data + (key - second * parts[0].count) * stride + column + chunk;
          unroll<kPadding * 4 / kCacheLine>([&](int line) {
            prefetch(reinterpret_cast<uintptr_t>(row) + kRowsAhead * stride * sizeof(float) + line * kCacheLine);
          });
          unroll<kPadding / V::lanes>([&](int v) {
            const int c = v * V::lanes;
            const V x = c < width ? load_partial<V>(row + c, width - c) : V::splat(0);
            store(rows + size_t(key) * depth + chunk + c, x);
            sums[v] = sums[v] + x;
          });
        }
      };
      if (size - chunk >= kPadding) copy(kPadding);
      else copy(size - chunk);
      unroll<kPadding / V::lanes>(
          [&](int v) { store(mean + chunk + v * V::lanes, sums[v] * V::splat(1.f / float(length))); });
    }
  }

  STAPES_FLAT void pack_keys(float* rows, int count, const float* mean, const float* bias, float* work, uint8_t* head,
                             const Block& b) const {
    float* const scales = reinterpret_cast<float*>(head + b.key_scales);
    float* const biases = reinterpret_cast<float*>(head + b.biases);
    uint8_t* const items = reinterpret_cast<uint8_t*>(work);
    // Each pass takes every key, as one key's steps wait on each other.
    for (int key = 0; key < b.keys; ++key) {
      float* const row = rows + size_t(key) * depth;
      for (int i = 0; i < depth; i += V::lanes)
        store(row + i, key < count ? V::load(row + i) - V::load(mean + i) : V::splat(0));
      if constexpr (P::quantized) scales[key] = rotate_group<V>(row, depth, row);
      biases[key] = key >= count ? -INFINITY : bias ? bias[key] * kLog2E : 0;
    }
    if constexpr (P::quantized)
      for (int key = 0; key < b.keys; ++key)
        scales[key] = full_scale<V, QK, Side::weights>(rows + size_t(key) * depth, depth, scales[key]);
    for (int key = 0; key < b.keys; ++key) {
      float* const row = rows + size_t(key) * depth;
      if constexpr (P::quantized) {
        GroupStats stats{scales + key, nullptr, 1};
        round_group<V, QK, Side::weights>(row, depth, scales[key], items, stats);
      } else {
        store_row<V, QK>(row, depth, items);
      }
      P::insert(head + b.key_panels + key / P::columns * P::bytes(depth), key % P::columns, items, depth);
    }
    add_offset<QK>(head + b.key_panels, b.key_scales - b.key_panels);
  }

  // In int8 each channel of a block has its own scale.
  STAPES_FLAT void pack_values(const float* rows, int count, const float* mean, float* work, uint8_t* head,
                               const Block& b) const {
    using Item = typename PV::Item;
    float* const scales = reinterpret_cast<float*>(head + b.value_scales);
    float* const inverses = work + depth;
    const auto centred = [&](int key, int i) { return V::load(rows + size_t(key) * depth + i) - V::load(mean + i); };
    if constexpr (P::quantized) {
      for (int i = 0; i < depth; i += V::lanes) {
        V amax = V::splat(1e-30f);
        for (int key = 0; key < count; ++key) amax = maximum(amax, magnitude(centred(key, i)));
        store(scales + i, amax * V::splat(1.f / PV::limit));
      }
      for (int i = 0; i < depth; ++i) inverses[i] = 1 / scales[i];
    }
    uint8_t* const items = reinterpret_cast<uint8_t*>(work + 2 * depth);
    for (int step = 0; step < b.keys / P::per_lane; ++step) {
      for (int part = 0; part < P::per_lane; ++part) {
        const int key = step * P::per_lane + part;
        for (int i = 0; i < depth; i += V::lanes) {
          const V x = key < count ? centred(key, i) : V::splat(0);
          store(work + i, P::quantized ? x * V::load(inverses + i) : x);
        }
        store_row<V, PV>(work, depth, items + part * depth * P::item_bytes);
      }
      for (int first = 0; first < depth; first += P::columns) {
        Item lanes[P::columns][P::per_lane];
        for (int column = 0; column < P::columns; ++column)
          unroll<P::per_lane>([&](int part) {
            lanes[column][part] = read<Item>(items + (part * depth + first + column) * P::item_bytes);
          });
        memcpy(head + b.value_panels + first / P::columns * P::bytes(b.keys) + step * P::step_bytes, lanes,
               sizeof lanes);
      }
    }
    add_offset<PV>(head + b.value_panels, b.value_scales - b.value_panels);
  }
};

}  // namespace
}  // namespace stapes
