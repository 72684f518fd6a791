// Attention without a mask over packed keys and values, for the encoder and for cross-attention. As in
// FlashAttention, it takes a block of keys at a time with an online softmax (in base 2), and never stores the scores.
#pragma once

#include "packed_kv.h"

namespace stapes {
namespace {

// The queries of one task, as the items of a product. Their scales include that of the scores.
struct QuantizedQueries {
  const uint8_t* items;
  const float* scales;
  RowSums sums;
  int first, count, head;
};

// Adds nothing to the scores. relative.h has the other kind.
struct NoPositions {
  size_t scratch_bytes(int) const { return 0; }
  void prepare(const QuantizedQueries&, uint8_t*) {}
  template <class V>
  STAPES_INLINE V add(V score, int, int) const {
    return score;
  }
};

template <class V, class QK, class PV, class Positions = NoPositions>
class FlashAttention {
  using P = Panel<V, QK>;
  using Layout = PackedKV<V, QK, PV>;
  static constexpr int kTileRows = lesser(QK::rows, PV::rows), kBlockKeys = Layout::kBlockKeys;
  // These queries share each block while it is in the first-level cache.
  static constexpr int kTaskRows = 8 * kTileRows;
  // In int8 a probability is a byte, relative to the greatest of its own block.
  static constexpr float kLog2Range = P::quantized ? 7.9943534f : 0;  // log2(255)

 public:
  static void run(Pool& pool, const AttentionJob& job) { run_with(pool, job, Positions{}); }

  static void run_with(Pool& pool, const AttentionJob& job, const Positions& positions) {
    // Neighbouring rows with one window, such as its beams, read its keys and values together.
    int* const starts = reinterpret_cast<int*>(shared_scratch(pool, (job.rows + 1) * sizeof(int)));
    int chunks = 0;
    for (int row = 0; row < job.rows; ++row)
      if (row == 0 || row - starts[chunks - 1] == kTaskRows ||
          job.windows[row / job.count] != job.windows[(row - 1) / job.count])
        starts[chunks++] = row;
    starts[chunks] = job.rows;

    const size_t own_bytes = 2 * kTaskRows * round_up(job.heads.size, kPadding) * sizeof(float);
    parallel_for(
        pool, chunks * job.heads.count, own_bytes + positions.scratch_bytes(kTaskRows),
        [&](int task, uint8_t* scratch) {
          const int chunk = task % chunks, count = starts[chunk + 1] - starts[chunk];
          FlashAttention(job, positions, starts[chunk], count, task / chunks, scratch).attend(scratch + own_bytes);
        });
  }

  static void attention_weights(Pool& pool, const AttentionWeightsJob& job) {
    const Layout layout(job.length, job.heads);
    const uint8_t* const head_kv = job.packed_kv + job.head * layout.head_bytes();
    const size_t query_bytes = layout.depth * sizeof(float);
    const size_t scratch_bytes = 2 * query_bytes + round_up(job.length, kPadding) * sizeof(float);
    parallel_for(pool, job.rows, scratch_bytes, [&](int row, uint8_t* scratch) {
      float* const scores = reinterpret_cast<float*>(scratch + 2 * query_bytes);
      float scale;
      int32_t* const sums = reinterpret_cast<int32_t*>(scratch + layout.depth);  // after a query of bytes
      quantize_query(job.queries + row * job.stride + job.head * job.heads.size, job.heads.size,
                     reinterpret_cast<float*>(scratch + query_bytes), scratch, {&scale, sums, 1});
      for (int index = 0; index < layout.blocks(); ++index)
        score_block<1>(scratch, &scale, {sums, 1, sum_span<QK>(layout.depth)}, layout.depth, head_kv,
                       layout.block(index),
                       [&](int, int key, V score) { store(scores + index * kBlockKeys + key, score); });
      softmax_row<V>(scores, job.length);
      memcpy(job.out + size_t(row) * job.length, scores, job.length * sizeof(float));
    });
  }

 private:
  static void quantize_query(const float* query, int size, float* work, uint8_t* items, GroupStats stats) {
    *stats.scales = 1;
    quantize_row<V, QK, Side::activations>(query, size, round_up(size, kPadding), work, items, stats);
    *stats.scales *= kLog2E / sqrtf(float(size));
  }

  // Hands sink(row, first key, vector) the scores of Rows queries against one block.
  template <int Rows, class Sink>
  static STAPES_INLINE void score_block(const uint8_t* queries, const float* query_scales, RowSums query_sums,
                                        int depth, const uint8_t* head_kv, const typename Layout::Block& block,
                                        Sink sink) {
    for (int key = 0, keys = block.keys; key < keys; key += P::columns) {
      const uint8_t* const panel = head_kv + block.key_panels + key / P::columns * P::bytes(depth);
      const float* const scales = reinterpret_cast<const float*>(head_kv + block.key_scales) + key;
      const float* const biases = reinterpret_cast<const float*>(head_kv + block.biases) + key;
      compiler_barrier();
      multiply_tile<V, QK, Rows>(queries, depth * P::item_bytes, query_sums, panel, depth,
                                 Prefetcher::streaming<P>(panel), [&](int r, int c, V score) {
                                   if constexpr (P::quantized) score = score * V::load(scales + c);
                                   sink(r, key + c, mul_add(score, V::splat(query_scales[r]), V::load(biases + c)));
                                 });
    }
  }

  FlashAttention(const AttentionJob& job, const Positions& positions, int first, int count, int head, uint8_t* scratch)
      : job_(job),
        positions_(positions),
        layout_(job.lengths[job.windows[first / job.count]], job.heads),
        head_kv_(job.cache + job.windows[first / job.count] * job.window_bytes + head * layout_.head_bytes()),
        first_(first),
        count_(count),
        column_(head * job.heads.size),
        weighted_(reinterpret_cast<float*>(scratch)),
        queries_(scratch + kTaskRows * layout_.depth * sizeof(float)),
        query_sums_(reinterpret_cast<int32_t*>(queries_ + kTaskRows * layout_.depth)) {}

  void attend(uint8_t* positions_scratch) {
    const int depth = layout_.depth, size = job_.heads.size;
    for (int r = 0; r < count_; ++r) {
      quantize_query(job_.queries + (first_ + r) * job_.stride + column_, size, weighted_,
                     queries_ + r * depth * P::item_bytes, {query_scales_ + r, query_sums_ + r * spans(), 1});
      row_max_[r] = -INFINITY;
      row_sum_[r] = V::splat(0);
    }
    positions_.prepare(
        {queries_, query_scales_, {query_sums_, spans(), sum_span<QK>(depth)}, first_, count_, column_ / size},
        positions_scratch);
    memset(weighted_, 0, size_t(count_) * depth * sizeof(float));

    for (int index = 0; index < layout_.blocks(); ++index) {
      const typename Layout::Block block = layout_.block(index);
      for (int r = 0; r < count_; r += kTileRows)
        with_constant<kTileRows>(lesser(kTileRows, count_ - r), [&](auto height) {
          add_block<decltype(height)::value>(r, index * kBlockKeys, block);
        });
    }

    for (int r = 0; r < count_; ++r) {
      const V inverse = V::splat(1 / reduce_sum(row_sum_[r]));
      float* const out = job_.out + size_t(first_ + r) * job_.heads.count * size + column_;
      for (int i = 0; i < size; i += V::lanes)
        store_partial(out + i, mul_add(V::load(weighted_ + r * depth + i), inverse, V::load(floats(0) + i)), size - i);
    }
  }

  size_t spans() const { return kSumsInHalves<QK> ? layout_.depth / sum_span<QK>(kHadamardBlock) : 1; }
  const float* floats(size_t offset) const { return reinterpret_cast<const float*>(head_kv_ + offset); }

  // A block's exponentials, as the items of a product.
  template <int Rows>
  struct Probabilities {
    alignas(kCacheLine) uint8_t items[Rows][kBlockKeys * P::item_bytes];
    V totals[Rows];      // before rounding, and spread over the lanes
    int32_t sums[Rows];  // of the items, where the values have an offset
    float units[Rows];   // what an item counts in, where they are summed in halves
  };

  template <int Rows>
  static STAPES_INLINE void exponentiate(float (&scores)[Rows][kBlockKeys], const float* block_max, int keys,
                                         Probabilities<Rows>& out) {
    for (int r = 0; r < Rows; ++r) {
      const V shift = V::splat(kLog2Range - block_max[r]);
      V total = V::splat(0), rounded_total = V::splat(0);
      for (int key = 0; key < keys; key += 4 * V::lanes) {
        V p[4];
        unroll<4>([&](int v) { p[v] = fast_exp2<P::precise>(V::load(scores[r] + key + v * V::lanes) + shift); });
        store_items<V, PV, false>(out.items[r] + key * P::item_bytes, p);
        total = total + ((p[0] + p[1]) + (p[2] + p[3]));
        if constexpr (PV::offset != 0) unroll<4>([&](int v) { rounded_total = rounded_total + round_nearest(p[v]); });
      }
      out.totals[r] = total;
      if constexpr (PV::offset != 0) out.sums[r] = int32_t(lesser(255.f * kBlockKeys, reduce_sum(rounded_total)));
    }
  }

  // The items of half a span may add up to only so much that their products with any values fit 16 bits. A row that
  // attends to many keys alike therefore counts in a coarser unit, whose errors its many keys average away.
  template <int Rows>
  static STAPES_FLAT void exponentiate_for_halves(float (&scores)[Rows][kBlockKeys], const float* block_max, int keys,
                                                  Probabilities<Rows>& out) {
    constexpr int kSpan = sum_span<PV>(kBlockKeys), kVectors = kSpan / V::lanes;
    constexpr float kMaxTotal = 32767 / PV::limit - kSpan / 4 - 1;  // rounding adds up to a half to each item
    V span_totals[Rows][kBlockKeys / kSpan] = {};
    for (int r = 0; r < Rows; ++r) {
      const V shift = V::splat(kLog2Range - block_max[r]);
      for (int key = 0; key < keys; key += kSpan) {
        V p[kVectors];
        unroll<kVectors>([&](int v) { p[v] = V::load(scores[r] + key + v * V::lanes) + shift; });
        unroll<kVectors>([&](int v) { p[v] = fast_exp2<false>(p[v]); });
        unroll<kVectors>([&](int v) { store(scores[r] + key + v * V::lanes, p[v]); });
        span_totals[r][key / kSpan] = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]));
      }
    }
    float inverses[Rows];
    unroll<Rows>([&](int r) {
      const auto& [first, second] = span_totals[r];
      out.totals[r] = first + second;
      const float most = reduce_max(maximum(PV::total_by_half(first), PV::total_by_half(second)));
      out.units[r] = greater(1.f, most * (1 / kMaxTotal));
      inverses[r] = 1 / out.units[r];
    });
    for (int key = 0; key < keys; key += 4 * V::lanes)
      unroll<Rows>([&](int r) {
        V p[4];
        unroll<4>([&](int v) { p[v] = V::load(scores[r] + key + v * V::lanes) * V::splat(inverses[r]); });
        store_bytes<false>(out.items[r] + key, p);
      });
  }

  template <int Rows>
  STAPES_FLAT void add_block(int first, int first_key, const typename Layout::Block& block) {
    const int depth = layout_.depth, keys = block.keys;
    alignas(kCacheLine) float scores[Rows][kBlockKeys];

    V lane_max[Rows];
    unroll<Rows>([&](int r) { lane_max[r] = V::splat(-INFINITY); });
    score_block<Rows>(queries_ + first * depth * P::item_bytes, query_scales_ + first,
                      {query_sums_ + first * spans(), spans(), sum_span<QK>(depth)}, depth, head_kv_, block,
                      [&](int r, int key, V score) {
                        score = positions_.add(score, first + r, first_key + key);
                        store(scores[r] + key, score);
                        lane_max[r] = maximum(lane_max[r], score);
                      });

    if (first == 0) Prefetcher::stream_over(head_kv_ + block.key_scales, head_kv_ + block.value_panels);

    // The online softmax: one vector of exponentials rescales every row's earlier sums, and another this block's.
    constexpr int kPadded = round_up(Rows, V::lanes);
    float block_max[Rows], old_factor[kPadded] = {}, block_factor[kPadded] = {};
    unroll<Rows>([&](int r) {
      block_max[r] = reduce_max(lane_max[r]);
      const float new_max = greater(row_max_[first + r], block_max[r]);
      old_factor[r] = row_max_[first + r] - new_max;
      block_factor[r] = block_max[r] - new_max;
      row_max_[first + r] = new_max;
    });

    Probabilities<Rows> p;
    if constexpr (kSumsInHalves<PV>) exponentiate_for_halves(scores, block_max, keys, p);
    else exponentiate(scores, block_max, keys, p);

    for (int r = 0; r < kPadded; r += V::lanes) {
      store(old_factor + r, fast_exp2<true>(V::load(old_factor + r)));
      store(block_factor + r, fast_exp2<true>(V::load(block_factor + r)));
    }
    unroll<Rows>([&](int r) {
      row_sum_[first + r] =
          mul_add(p.totals[r], V::splat(block_factor[r]), row_sum_[first + r] * V::splat(old_factor[r]));
      if constexpr (kSumsInHalves<PV>) block_factor[r] *= p.units[r];
    });

    for (int channel = 0; channel < depth; channel += P::columns) {
      const uint8_t* const panel = head_kv_ + block.value_panels + channel / P::columns * P::bytes(keys);
      const float* const scales = floats(block.value_scales) + channel;
      float* const weighted = weighted_ + first * depth + channel;
      compiler_barrier();
      multiply_tile<V, PV, Rows>(
          p.items[0], sizeof p.items[0], {p.sums, 1, sum_span<PV>(keys)}, panel, keys, Prefetcher::streaming<P>(panel),
          [&](int r, int c, V sum) {
            if constexpr (P::quantized) sum = sum * V::load(scales + c);
            float* const target = weighted + r * depth + c;
            store(target, mul_add(sum, V::splat(block_factor[r]), V::load(target) * V::splat(old_factor[r])));
          });
    }
    if (first == 0) Prefetcher::stream_over(head_kv_ + block.value_scales, head_kv_ + block.end);
  }

  const AttentionJob& job_;
  Positions positions_;
  const Layout layout_;
  const uint8_t* const head_kv_;
  const int first_, count_, column_;
  float* const weighted_;  // the weighted sums of values so far
  uint8_t* const queries_;
  int32_t* const query_sums_;  // only bytes have them, and bytes leave this room
  V row_sum_[kTaskRows];       // the softmax's denominator so far, spread over the lanes
  float row_max_[kTaskRows], query_scales_[kTaskRows];
};

}  // namespace
}  // namespace stapes
