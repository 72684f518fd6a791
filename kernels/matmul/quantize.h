// Quantizes rows of floats to the items of a product: int8 after a Hadamard rotation, or plain bf16 or f32.
#pragma once

#include "tile.h"
#include "../vector_math.h"

namespace stapes {
namespace {

constexpr int kHadamardBlock = kPadding;

// A few outlying channels would take most of a row's 8 bits. So both sides of an int8 product are first
// given the same Hadamard rotation, as in QuaRot, which leaves the product as it was and spreads each outlier
// over a block of 64: fixed signs, so that a constant row spreads too, then a Walsh-Hadamard transform.
struct Signs {
  float at[kHadamardBlock] = {};
  constexpr Signs() {
    constexpr uint64_t kGoldenRatioBits = 0x9e3779b97f4a7c15;
    for (int i = 0; i < kHadamardBlock; ++i)
      at[i] = kGoldenRatioBits >> i & 1 ? 0.125f : -0.125f;  // 1 / sqrt(kHadamardBlock)
  }
};
constexpr Signs kSigns;

// Shorter groups are not rotated, since the 4- and 5-bit weights that they meet were quantized without it.
constexpr bool is_rotated(int group) { return group % kHadamardBlock == 0; }

// Rotates one block, or undoes its rotation. Returns each lane's greatest magnitude.
template <bool Inverse, class V>
STAPES_INLINE V rotate_block(const float* source, float* target) {
  constexpr int kVectors = kHadamardBlock / V::lanes;
  const auto signed_if = [](bool wanted, V x, int v) { return wanted ? x * V::load(kSigns.at + v * V::lanes) : x; };
  V x[kVectors];
  unroll<kVectors>([&](int v) { x[v] = hadamard(signed_if(!Inverse, V::load(source + v * V::lanes), v)); });
  unroll<4>([&](int stage) {
    unroll<kVectors>([&](int v) {
      const int partner = v | 1 << stage;
      if (partner == v || partner >= kVectors) return;
      const V sum = x[v] + x[partner];
      x[partner] = x[v] - x[partner];
      x[v] = sum;
    });
  });
  unroll<kVectors>([&](int v) { store(target + v * V::lanes, signed_if(Inverse, x[v], v)); });
  V amax = V::splat(0);
  unroll<kVectors>([&](int v) { amax = maximum(amax, magnitude(x[v])); });
  return amax;
}

// Stores four vectors as items. For bytes the values must already be in range.
template <class V, class Product, bool Signed>
STAPES_INLINE void store_items(uint8_t* items, const V (&x)[4]) {
  if constexpr (Panel<V, Product>::quantized) {
    store_bytes<Signed>(items, x);
  } else if constexpr (Panel<V, Product>::precise) {
    unroll<4>([&](int v) { store(reinterpret_cast<float*>(items) + v * V::lanes, x[v]); });
  } else {
    Product::store_pair(items, x[0], x[1]);
    Product::store_pair(items + 4 * V::lanes, x[2], x[3]);
  }
}

template <class V, class Product>
STAPES_INLINE void store_row(const float* row, int depth, uint8_t* items) {
  for (int i = 0; i < depth; i += 4 * V::lanes) {
    V x[4];
    unroll<4>([&](int v) { x[v] = V::load(row + i + v * V::lanes); });
    store_items<V, Product, true>(items + i * Panel<V, Product>::item_bytes, x);
  }
}

template <class Product>
STAPES_INLINE void add_offset(uint8_t* items, size_t count) {
  if constexpr (Product::offset != 0)
    for (size_t i = 0; i < count; ++i) items[i] = uint8_t(items[i] + Product::offset);
}

enum class Side { activations, weights };

// Returns how many items share an entry of RowSums. Summed in halves, any four products fit 16 bits. So do 32, by
// Cauchy-Schwarz, if the two sides' L2 norms multiply to under 2^15, which a rotated row's scale is chosen to ensure.
template <class Product>
constexpr int sum_span(int group) {
  return !kSumsInHalves<Product> ? group : is_rotated(group) ? kHadamardBlock : 8;
}
constexpr float kMaxWeightNorm = 170, kMaxActivationNorm = 186.5f, kMaxRoundingNorm = 2.83f;  // sqrt(32) / 2
static_assert((kMaxWeightNorm + kMaxRoundingNorm) * (kMaxActivationNorm + kMaxRoundingNorm) < 32768);

// Returns where in a rotated group of `size` values the vector lies whose items start at `item`. A product that sums
// in halves deals the vectors out to its spans in turn, so that a block with an outlier raises no one span's norm.
template <class V, class Product>
constexpr int rotated_index(int item, int size) {
  if (!kSumsInHalves<Product>) return item;
  return item / kHadamardBlock * V::lanes + item % kHadamardBlock * (size / kHadamardBlock);
}

// Calls visit(index, vector) for each vector of the span of a rotated group from item `first` on.
template <class V, class Product, class Visit>
STAPES_INLINE void each_in_span(const float* rotated, int size, int first, Visit visit) {
  const float* const values = rotated + rotated_index<V, Product>(first, size);
  unroll<kHadamardBlock / V::lanes>(
      [&](int v) { visit(v, V::load(values + rotated_index<V, Product>(v * V::lanes, size))); });
}

template <class Product, Side side>
constexpr float byte_limit() {
  if constexpr (side == Side::weights) return Product::limit;
  else if constexpr (kSumsInHalves<Product>) return Product::activation_limit;
  else return 127;
}

// Returns the value that the greatest byte stands for in a rotated group whose greatest magnitude is `amax`.
template <class V, class Product, Side side>
STAPES_INLINE float full_scale([[maybe_unused]] const float* rotated, [[maybe_unused]] int size, float amax) {
  if constexpr (!kSumsInHalves<Product>) {
    return amax;
  } else {
    const V shrink = V::splat(1 / amax);  // so that no square overflows or vanishes
    V max_squares = V::splat(0);
    for (int first = 0; first < size; first += kHadamardBlock) {
      V squares[2] = {V::splat(0), V::splat(0)};
      each_in_span<V, Product>(rotated, size, first,
                               [&](int v, V x) { squares[v % 2] = mul_add(x * shrink, x * shrink, squares[v % 2]); });
      max_squares = maximum(max_squares, Product::total_by_half(squares[0] + squares[1]));
    }
    constexpr float kAllowed = side == Side::weights ? kMaxWeightNorm : kMaxActivationNorm;
    return amax * greater(1.f, sqrtf(reduce_max(max_squares)) * (byte_limit<Product, side>() / kAllowed));
  }
}

// Where one row's scales go, `stride` apart, and for activations its entries of RowSums.
struct GroupStats {
  float* scales;
  int32_t* sums;
  size_t stride;
};

constexpr float kMinAmax = 1e-30f;

// For a product that sums in halves, stores what a span starts from. `totals` is the sum of its rounded vectors.
template <class V, class Product, Side side>
STAPES_INLINE void store_span_start([[maybe_unused]] V totals, [[maybe_unused]] GroupStats& stats) {
  if constexpr (side == Side::activations && kSumsInHalves<Product>)
    *stats.sums++ = Product::as_halves(Product::total_by_half(totals) * V::splat(-Product::offset));
}

// Stores the scale and sum of a group whose rounded values add up to `sum`, and moves `stats` on to the next.
template <class Product, Side side>
STAPES_INLINE void store_group_stats(int size, float amax, float sum, GroupStats& stats) {
  // A row that is not finite must not come out as numbers.
  const bool finite = fabsf(sum) <= byte_limit<Product, side>() * float(size);
  *stats.scales = finite ? amax / byte_limit<Product, side>() : NAN;
  stats.scales += stats.stride;
  if constexpr (side == Side::activations && !kSumsInHalves<Product>) *stats.sums++ = finite ? int32_t(sum) : 0;
}

// Rotates a group of whole blocks into `work`, and returns its greatest magnitude.
template <class V>
STAPES_INLINE float rotate_group(const float* row, int size, float* work) {
  V amax = V::splat(kMinAmax);
  for (int i = 0; i < size; i += kHadamardBlock) amax = maximum(rotate_block<false, V>(row + i, work + i), amax);
  return reduce_max(amax);
}

// Makes the bytes of a rotated group, the greatest of which stands for `amax`.
template <class V, class Product, Side side>
STAPES_INLINE void round_group(const float* rotated, int size, float amax, uint8_t* items, GroupStats& stats) {
  const V inverse = V::splat(byte_limit<Product, side>() / amax);
  V sum = V::splat(0);
  for (int first = 0; first < size; first += kHadamardBlock) {
    V x[4], totals = V::splat(0);
    each_in_span<V, Product>(rotated, size, first, [&](int v, V values) {
      x[v % 4] = round_nearest(values * inverse);
      if (v % 4 < 3) return;
      totals = totals + ((x[0] + x[1]) + (x[2] + x[3]));
      store_bytes<true>(items + first + (v - 3) * V::lanes, x);
    });
    store_span_start<V, Product, side>(totals, stats);
    sum = sum + totals;
  }
  store_group_stats<Product, side>(size, amax, reduce_sum(sum), stats);
}

// Quantizes `width` floats to items, padded with zeros to a multiple of kPadding. `work` holds that many floats,
// and may be `row` itself. Weights take the product's range and offset.
template <class V, class Product, Side side>
STAPES_FLAT void quantize_row(const float* row, int width, [[maybe_unused]] int group, float* work, uint8_t* items,
                              [[maybe_unused]] GroupStats stats) {
  const int depth = round_up(width, kPadding);
  if (width < depth) {
    if (row != work) memcpy(work, row, width * sizeof(float));
    memset(work + width, 0, (depth - width) * sizeof(float));
    row = work;
  }
  if constexpr (!Panel<V, Product>::quantized) {
    store_row<V, Product>(row, depth, items);
  } else if (is_rotated(group)) {
    for (int begin = 0; begin < depth; begin += group) {
      const int size = lesser(group, depth - begin);
      const float amax = rotate_group<V>(row + begin, size, work + begin);
      round_group<V, Product, side>(work + begin, size, full_scale<V, Product, side>(work + begin, size, amax),
                                    items + begin, stats);
    }
  } else {
    const auto larger = [](V a, V b) { return maximum(a, magnitude(b)); };
    for (int begin = 0; begin < depth; begin += group) {
      const float amax = greater(reduce_max(fold_row(row + begin, group, 0, V::splat(0), larger, larger)), kMinAmax);
      const V inverse = V::splat(byte_limit<Product, side>() / amax);
      for (int i = begin; i < begin + group; i += V::lanes) {
        const V rounded = round_nearest(V::load(row + i) * inverse);
        store(work + i, rounded);
        store_span_start<V, Product, side>(rounded, stats);  // here a span is one vector
      }
      store_group_stats<Product, side>(group, amax, sum_row<V>(work + begin, group), stats);
    }
    store_row<V, Product>(work, depth, items);
  }
  if constexpr (side == Side::weights) add_offset<Product>(items, depth);
}

}  // namespace
}  // namespace stapes
