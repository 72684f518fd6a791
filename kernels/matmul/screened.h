// A tall matrix whose product matters only where it is greatest, as the vocabulary's does before a softmax. A sketch
// of two bits a weight estimates every output, and the few hundred greatest are then worked out from whole bytes.
// Its nearest relative is SVD-softmax (Shim et al., 2017), which estimates with a low rank in place of few bits.
#pragma once

#include "linear.h"

namespace stapes {
namespace {

// The layout is: the mean of the screened rows; their sketch, in panels; every row as bytes; and two ordinary
// matrices, of the head and of the rows after the screened ones. The first three are rotated. In the second and
// third a row has a scale, and its projection on the mean is taken out.
//
// The head is the first few of the screened rows, which are not estimated after all. In a vocabulary they are the
// commonest words, whose rows are twice as long as the rest, and so err twice as much.
template <class V, class Bytes>
class ScreenedWeights {
  using P = Panel<V, Bytes>;
  using Sum = typename Bytes::Sum;
  using Ordinary = PanelWeights<V, Bytes>;
  // A byte of the sketch holds four levels, so one step of a panel spans this many inputs.
  static constexpr int kStepDepth = 16;
  static constexpr float kMiddleLevel = 1.5f;
  static constexpr int kRowsPerHeadRow = 48;

 public:
  const int depth;

  explicit ScreenedWeights(const PackedMatrix& matrix)
      : depth(round_up(matrix.depth, kPadding)),
        head_(matrix.screened / kRowsPerHeadRow / kPadding * kPadding),
        panel_bytes_((depth / kStepDepth + 2) * P::step_bytes),
        row_bytes_(depth + 2 * sizeof(float)),
        sketch_at_(depth * sizeof(float)),
        rows_at_(sketch_at_ + (matrix.screened - head_) / P::columns * panel_bytes_),
        ordinary_at_((rows_at_ + matrix.outputs * row_bytes_ + kCacheLine - 1) / kCacheLine * kCacheLine) {}

  static size_t packed_bytes(const PackedMatrix& matrix) {
    const ScreenedWeights layout(matrix);
    return layout.ordinary_at(matrix, matrix.outputs);
  }

  static void pack(Pool& pool, const PackScreenedJob& job) {
    const PackedMatrix& matrix = job.layout;
    const ScreenedWeights layout(matrix);
    float* const mean = reinterpret_cast<float*>(job.packed);
    layout.rotate(job.mean, matrix.depth, mean);
    const float mean_squares = greater(layout.dot(mean, mean), kMinAmax);
    parallel_for(pool, ceil_div(job.count, kPadding), layout.depth * sizeof(float), [&](int task, uint8_t* scratch) {
      float* const row = reinterpret_cast<float*>(scratch);
      for (int index = task * kPadding; index < lesser(job.count, (task + 1) * kPadding); ++index) {
        layout.rotate(job.rows + size_t(index) * matrix.depth, matrix.depth, row);
        const float projection = layout.dot(row, mean) / mean_squares;
        for (int i = 0; i < layout.depth; i += V::lanes)
          store(row + i, mul_add(V::splat(-projection), V::load(mean + i), V::load(row + i)));
        const int output = job.first + index;
        layout.pack_bytes(row, projection, job.packed + layout.rows_at_ + output * layout.row_bytes_);
        if (output >= layout.head_ && output < matrix.screened)
          layout.pack_levels(row, projection, job.packed + layout.panel_at(output) + output % P::columns * 4);
      }
    });
    layout.each_ordinary(matrix, [&](int begin, int end) {
      const int first = greater(job.first, begin), count = lesser(job.first + job.count, end) - first;
      if (count > 0)
        Ordinary::pack(pool, job.rows + size_t(first - job.first) * matrix.depth, count, matrix.depth, matrix.group,
                       job.packed + layout.ordinary_at(matrix, first));
    });
  }

  // Writes `depth` floats.
  void unpack_row(const uint8_t* packed, int output, float* row) const {
    const uint8_t* const bytes = packed + rows_at_ + output * row_bytes_;
    const V scale = V::splat(read<float>(bytes + depth)), projection = V::splat(projection_of(bytes));
    each_vector(bytes, [&](int, int i, V x) {
      store(row + i, mul_add(x, scale, projection * V::load(reinterpret_cast<const float*>(packed) + i)));
    });
    for (int i = 0; i < depth; i += kHadamardBlock) rotate_block<true, V>(row + i, row + i);
  }

  // Takes a norm, and no bias, GELU or residual.
  static void multiply(Pool& pool, const LinearJob& job) {
    const ScreenedWeights layout(job.weight);
    layout.each_ordinary(job.weight, [&](int begin, int end) {
      LinearJob part = job;
      part.weight = {job.weight.data + layout.ordinary_at(job.weight, begin), end - begin, job.weight.depth,
                     job.weight.group, 0};
      part.out += begin;
      Linear<V, Bytes, Ordinary>::run(pool, part);
    });

    const size_t rotated_bytes = layout.depth * sizeof(float), item_bytes = layout.item_bytes();
    uint8_t* const shared = shared_scratch(pool, job.rows * (rotated_bytes + item_bytes + sizeof(RowStats)));
    const Inputs inputs{reinterpret_cast<float*>(shared), shared + job.rows * rotated_bytes,
                        reinterpret_cast<RowStats*>(shared + job.rows * (rotated_bytes + item_bytes))};
    parallel_for(pool, job.rows, rotated_bytes, [&](int row, uint8_t* scratch) {
      layout.prepare(job, inputs, row, reinterpret_cast<float*>(scratch));
    });

    // With many threads, shorter streams than this would spend their time starting.
    constexpr size_t kLeastTaskBytes = 64 << 10;
    const int panels = (job.weight.screened - layout.head_) / P::columns;
    const int strips = lesser(8 * thread_count(pool), int(panels * layout.panel_bytes_ / kLeastTaskBytes) + 1);
    parallel_for(pool, strips, 0, [&](int strip, uint8_t*) {
      for (int panel = split_point(panels, strips, strip); panel < split_point(panels, strips, strip + 1); ++panel)
        layout.estimate(job, inputs, layout.head_ + panel * P::columns);
    });
    parallel_for(pool, job.rows, job.weight.screened * sizeof(int32_t), [&](int row, uint8_t* scratch) {
      layout.refine(job, inputs, row, reinterpret_cast<int32_t*>(scratch));
    });
  }

 private:
  struct RowStats {
    float scale;
    int32_t sum;
    float dot_mean;
  };
  // Each row of x rotated, the same as bytes, and its statistics.
  struct Inputs {
    float* rotated;
    uint8_t* items;
    RowStats* stats;
  };

  // The odd line keeps a tile's rows out of one cache set.
  size_t item_bytes() const { return depth + kCacheLine; }

  size_t panel_at(int output) const { return sketch_at_ + (output - head_) / P::columns * panel_bytes_; }

  // Calls visit(the first output, the end) for each ordinary matrix.
  template <class Visit>
  void each_ordinary(const PackedMatrix& matrix, Visit visit) const {
    if (head_) visit(0, head_);
    visit(matrix.screened, matrix.outputs);
  }

  size_t ordinary_at(const PackedMatrix& matrix, int output) const {
    const int before = output < matrix.screened ? output : output - matrix.screened + head_;
    return ordinary_at_ + Ordinary::packed_bytes({nullptr, before, matrix.depth, matrix.group, 0});
  }

  void rotate(const float* row, int width, float* rotated) const {
    memcpy(rotated, row, width * sizeof(float));
    memset(rotated + width, 0, (depth - width) * sizeof(float));
    for (int i = 0; i < depth; i += kHadamardBlock) rotate_block<false, V>(rotated + i, rotated + i);
  }

  // Four vectors of values are interleaved, so that each is one byte of every lane.
  void pack_bytes(const float* row, float projection, uint8_t* bytes) const {
    float amax = 1e-30f;
    for (int i = 0; i < depth; ++i) amax = greater(amax, fabsf(row[i]));
    const float scale = amax / 127, inverse = 127 / amax;
    for (int i = 0; i < depth; ++i) {
      const int within = i % (4 * V::lanes);
      bytes[i - within + within % V::lanes * 4 + within / V::lanes] = uint8_t(lrintf(row[i] * inverse));
    }
    memcpy(bytes + depth, &scale, sizeof scale);
    memcpy(bytes + depth + sizeof scale, &projection, sizeof projection);
  }

  float projection_of(const uint8_t* bytes) const { return read<float>(bytes + depth + sizeof(float)); }

  // Calls visit(its place among four, its first input, the vector).
  template <class Visit>
  STAPES_INLINE void each_vector(const uint8_t* bytes, Visit visit) const {
    for (int i = 0; i < depth; i += 4 * V::lanes) {
      const Sum lanes = Bytes::lanes(bytes + i);
      unroll<4>([&](int v) {
        visit(v, i + v * V::lanes, Bytes::finish(Bytes::shifted(Bytes::shifted(lanes, 24 - 8 * v), -24)));
      });
    }
  }

  // A rotated row is near normal, for which the best four even levels lie one deviation apart. The scale keeps
  // the row's length, so that the estimates spread as the true outputs do and their exponentials sum alike.
  void pack_levels(const float* row, float projection, uint8_t* lanes) const {
    const float squares = sum_row<V>(row, depth, 0, [](V sum, V x) { return mul_add(x, x, sum); });
    const float deviation = sqrtf(squares / float(depth));
    float level_squares = 0;
    for (int first = 0; first < depth; first += kStepDepth, lanes += P::step_bytes) {
      uint32_t lane = 0;
      for (int i = 0; i < kStepDepth; ++i) {
        const float x = row[first + i];
        const int level = (x > -deviation) + (x > 0) + (x > deviation);
        lane |= uint32_t(level) << (i % 4 * 8 + i / 4 * 2);
        level_squares += (float(level) - kMiddleLevel) * (float(level) - kMiddleLevel);
      }
      memcpy(lanes, &lane, sizeof lane);
    }
    const float scale = sqrtf(squares / level_squares);
    memcpy(lanes, &scale, sizeof scale);
    memcpy(lanes + P::step_bytes, &projection, sizeof projection);
  }

  STAPES_INLINE float dot(const float* a, const float* b) const {
    V sum = V::splat(0);
    for (int i = 0; i < depth; i += V::lanes) sum = mul_add(V::load(a + i), V::load(b + i), sum);
    return reduce_sum(sum);
  }

  void prepare(const LinearJob& job, const Inputs& inputs, int row, float* work) const {
    const int width = job.weight.depth;
    const float* x = job.x + row * job.x_stride;
    if (job.norm.gain) {
      layer_norm_row<V>(x, width, job.norm, work);
      x = work;
    }
    float* const rotated = inputs.rotated + size_t(row) * depth;
    RowStats& stats = inputs.stats[row];
    rotate(x, width, rotated);
    stats.dot_mean = dot(rotated, reinterpret_cast<const float*>(job.weight.data));
    quantize_row<V, LevelProduct<Bytes>, Side::activations>(x, width, depth, work, inputs.items + row * item_bytes(),
                                                            {&stats.scale, &stats.sum, 1});
  }

  void estimate(const LinearJob& job, const Inputs& inputs, int first_output) const {
    const uint8_t* const levels = job.weight.data + panel_at(first_output);
    const int tiles = ceil_div(job.rows, Bytes::rows);
    for (int tile = 0; tile < tiles; ++tile) {
      const int row = split_point(job.rows, tiles, tile);
      with_constant<Bytes::rows>(split_point(job.rows, tiles, tile + 1) - row, [&](auto height) {
        estimate_tile<decltype(height)::value>(
            inputs.items + row * item_bytes(), inputs.stats + row, levels,
            Prefetcher::shared<P>(levels, panel_bytes_, levels + panel_bytes_, tile, tiles),
            job.out + row * job.out_stride + first_output, job.out_stride);
      });
    }
  }

  template <int Rows>
  STAPES_FLAT void estimate_tile(const uint8_t* items, const RowStats* stats, const uint8_t* levels, Prefetcher ahead,
                                 float* out, size_t out_stride) const {
    constexpr int kVectors = V::tile_vectors;
    const auto each = [](auto body) { unroll<Rows>([&](int r) { unroll<kVectors>([&](int v) { body(r, v); }); }); };
    const size_t stride = item_bytes();
    const uint8_t* const end = items + depth;
    const auto add_until = [&](Sum(&sums)[Rows][kVectors], const uint8_t* stop) {
      do {
        ahead.step<P>();
        unroll<4>([&](int part) {
          compiler_barrier();
          Sum weights[kVectors];
          unroll<kVectors>([&](int v) {
            weights[v] = Bytes::masked(Bytes::shifted(Bytes::lanes(levels + 4 * V::lanes * v), -2 * part), 0x03030303);
          });
          unroll<Rows>([&](int r) {
            const auto activations = Bytes::activations(items + r * stride + 4 * part);
            unroll<kVectors>(
                [&](int v) { sums[r][v] = Bytes::add(sums[r][v], activations, Bytes::bytes(weights[v])); });
          });
        });
        levels += P::step_bytes;
        items += kStepDepth;
      } while (items != stop);
    };

    Sum sums[Rows][kVectors];
    each([&](int r, int v) { sums[r][v] = Bytes::start(0); });
    if constexpr (kSumsInHalves<Bytes>) {
      constexpr int kSpan = 128;
      static_assert(kSpan / 2 * 3 * 127 < 32768, "half of a span's products must fit 16 bits");
      do {
        Sum halves[Rows][kVectors];
        each([&](int r, int v) { halves[r][v] = Bytes::start(0); });
        add_until(halves, items + lesser<ptrdiff_t>(kSpan, end - items));
        each([&](int r, int v) { sums[r][v] = Bytes::add_halves(sums[r][v], halves[r][v]); });
      } while (items != end);
    } else {
      add_until(sums, end);
    }
    unroll<2>([&](int) { ahead.step<P>(); });
    const float* const scales = reinterpret_cast<const float*>(levels);
    each([&](int r, int v) {
      const V centred = Bytes::finish(sums[r][v]) - V::splat(kMiddleLevel * float(stats[r].sum));
      const V scale = V::load(scales + v * V::lanes) * V::splat(stats[r].scale);
      const V along_mean = V::load(scales + P::columns + v * V::lanes) * V::splat(stats[r].dot_mean);
      store(out + r * out_stride + v * V::lanes, mul_add(centred, scale, along_mean));
    });
  }

  // Deals the outputs into kPadding buckets, and selects all that reach the least of the buckets' maxima. That is at
  // least the greatest kPadding, and about 300, without any sorting. Returns how many.
  static STAPES_FLAT int select_candidates(const float* out, int count, int32_t* candidates) {
    constexpr int kVectors = kPadding / V::lanes;
    V bucket_max[kVectors];
    unroll<kVectors>([&](int v) { bucket_max[v] = V::load(out + v * V::lanes); });
    for (int first = kPadding; first < count; first += kPadding)
      unroll<kVectors>([&](int v) { bucket_max[v] = maximum(bucket_max[v], V::load(out + first + v * V::lanes)); });
    V lowest = bucket_max[0];
    unroll<kVectors>([&](int v) { lowest = minimum(lowest, bucket_max[v]); });
    const float threshold = -reduce_max(V::splat(0) - lowest);

    int found = 0;
    for (int first = 0; first < count; first += kPadding) {
      V chunk_max = V::load(out + first);
      unroll<kVectors>([&](int v) { chunk_max = maximum(chunk_max, V::load(out + first + v * V::lanes)); });
      if (!(reduce_max(chunk_max) >= threshold)) continue;
      for (int output = first; output < first + kPadding; ++output) {
        candidates[found] = output;
        found += out[output] >= threshold;
      }
    }
    return found;
  }

  STAPES_FLAT void refine(const LinearJob& job, const Inputs& inputs, int row, int32_t* candidates) const {
    constexpr int kRowsAhead = 6;
    float* const out = job.out + row * job.out_stride + head_;
    const float* const rotated = inputs.rotated + size_t(row) * depth;
    const uint8_t* const rows = job.weight.data + rows_at_ + head_ * row_bytes_;
    const int count = select_candidates(out, job.weight.screened - head_, candidates);
    for (int index = 0; index < count; ++index) {
      const uintptr_t upcoming =
          reinterpret_cast<uintptr_t>(rows + candidates[lesser(index + kRowsAhead, count - 1)] * row_bytes_);
      for (int line = 0; line <= depth; line += kCacheLine) prefetch(upcoming + line);
      const uint8_t* const bytes = rows + candidates[index] * row_bytes_;
      V sums[4] = {V::splat(0), V::splat(0), V::splat(0), V::splat(0)};
      each_vector(bytes, [&](int v, int i, V weights) { sums[v] = mul_add(weights, V::load(rotated + i), sums[v]); });
      out[candidates[index]] = reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3])) * read<float>(bytes + depth) +
                               projection_of(bytes) * inputs.stats[row].dot_mean;
    }
  }

  const int head_;
  const size_t panel_bytes_, row_bytes_, sketch_at_, rows_at_, ordinary_at_;
};

}  // namespace
}  // namespace stapes
