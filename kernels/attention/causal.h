// Causal self-attention over a KV cache that is written in place. Beams share their prefixes through a table of
// slots, like FasterTransformer's cache indirection. Item is float, or uint16_t for bfloat16.
#pragma once

#include "../vector_math.h"

namespace stapes {
namespace {

template <class V, class Item>
class CausalAttention {
  static constexpr int kUsualHeadSize = 64;

 public:
  static void run(Pool& pool, const CausalAttentionJob& job) {
    const CausalAttention attention(job);
    // A lone row is shared out by heads. Otherwise a task takes them all, and so reads whole entries.
    const int parts = lesser(ceil_div(thread_count(pool), job.rows), job.heads.count);
    const auto each_part = [&](size_t scratch_bytes, const auto& body) {
      parallel_for(pool, job.rows * parts, scratch_bytes, [&](int task, uint8_t* scratch) {
        body(task / parts, split_point(job.heads.count, parts, task % parts),
             split_point(job.heads.count, parts, task % parts + 1), reinterpret_cast<float*>(scratch));
      });
    };
    // A query needs the other tokens of its own sequence first, if there are any.
    if (job.count > 1) each_part(0, [&](int row, int begin, int end, float*) { attention.append(row, begin, end); });
    each_part(job.heads.count * attention.score_stride_ * sizeof(float),
              [&](int row, int begin, int end, float* scores) {
                if (job.count == 1) attention.append(row, begin, end);
                // The usual size of head, as a constant, unrolls the loops over it.
                if (job.heads.size == kUsualHeadSize)
                  attention.template attend<kUsualHeadSize>(row, begin, end, scores);
                else attention.template attend<0>(row, begin, end, scores);
              });
  }

 private:
  explicit CausalAttention(const CausalAttentionJob& job)
      : job_(job), width_(job.heads.count * job.heads.size), score_stride_(round_up(job.context, V::lanes)) {}

  int position_of(int row) const { return job_.positions[row / job_.count] + row % job_.count; }

  Item* entry(int slot, int position) const {
    return static_cast<Item*>(job_.cache) + (size_t(slot) * job_.context + position) * 2 * width_;
  }

  void append(int row, int first_head, int end_head) const {
    const float* const source = job_.qkv + size_t(row) * 3 * width_ + width_;
    Item* const target = entry(job_.slots[row / job_.count], position_of(row));
    const int begin = first_head * job_.heads.size, end = end_head * job_.heads.size;
    for (int half = 0; half < 2 * width_; half += width_)
      for (int i = half + begin, stop = half + end; i < stop; ++i) {
        if constexpr (sizeof(Item) == 2) target[i] = to_bf16(source[i]);
        else target[i] = source[i];
      }
  }

  template <int Size>
  STAPES_FLAT void attend(int row, int first_head, int end_head, float* scores) const {
    constexpr int kPositionsAhead = 4;
    const int size = Size ? Size : job_.heads.size, whole = size / V::lanes * V::lanes;
    const int length = position_of(row) + 1, stride = score_stride_;
    const int32_t* const indirection = job_.indirection + size_t(job_.slots[row / job_.count]) * job_.context;
    const float* const queries = job_.qkv + size_t(row) * 3 * width_;
    float* const out = job_.out + size_t(row) * width_;

    // Calls visit(position, head, its keys or its values).
    const auto sweep = [&](int half, auto visit) {
      for (int p = 0; p < length; ++p) {
        const int later = lesser(p + kPositionsAhead, length - 1);
        const Item* const current = entry(indirection[p], p) + half;
        const Item* const upcoming = entry(indirection[later], later) + half;
        for (int head = first_head; head < end_head; ++head) {
          for (int i = 0; i < size; i += kCacheLine / sizeof(Item))
            prefetch(reinterpret_cast<uintptr_t>(upcoming + head * size + i));
          visit(p, head, current + head * size);
        }
      }
    };

    const float scale = kLog2E / sqrtf(float(size));
    sweep(0, [&](int p, int head, const Item* key) {
      const float* const query = queries + head * size;
      V sums = V::splat(0);
      for (int i = 0; i < whole; i += V::lanes) sums = mul_add(V::load(query + i), V::load(key + i), sums);
      float score = reduce_sum(sums);
      for (int i = whole; i < size; ++i) score += query[i] * to_float(key[i]);
      scores[head * stride + p] = score * scale;
    });

    for (int head = first_head; head < end_head; ++head) softmax_row<V>(scores + head * stride, length);
    memset(out + first_head * size, 0, (end_head - first_head) * size * sizeof(float));

    sweep(width_, [&](int p, int head, const Item* value) {
      const float weight = scores[head * stride + p];
      float* const sum = out + head * size;
      for (int i = 0; i < whole; i += V::lanes)
        store(sum + i, mul_add(V::splat(weight), V::load(value + i), V::load(sum + i)));
      for (int i = whole; i < size; ++i) sum[i] += weight * to_float(value[i]);
    });
  }

  const CausalAttentionJob& job_;
  const int width_, score_stride_;
};

}  // namespace
}  // namespace stapes
