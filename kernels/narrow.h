// Turning rows of floats into the items of a product.
#pragma once

#include "tile.h"
#include "vector_math.h"

namespace stapes {
namespace {

// A few outlying channels would take most of a row's 8 bits. So both sides of an int8 product are first
// turned by the same orthogonal map, which leaves the product as it was and spreads each outlier over a
// run of 64: fixed signs, so that a constant row spreads too, then a Walsh-Hadamard transform.
struct Signs {
  float at[kRun] = {};
  constexpr Signs() {
    constexpr uint64_t kGoldenRatioBits = 0x9e3779b97f4a7c15;
    for (int i = 0; i < kRun; ++i) at[i] = kGoldenRatioBits >> i & 1 ? 0.125f : -0.125f;  // 1 / sqrt(kRun)
  }
};
constexpr Signs kSigns;

// Groups shorter than a run stay as they are, so that blocks quantised elsewhere fit this layout.
constexpr bool is_rotated(int group) { return group % kRun == 0; }

// Gives each lane's greatest magnitude.
template <bool Inverse, class V>
STAPES_INLINE V rotate_run(const float* source, float* target) {
  constexpr int kVectors = kRun / V::lanes;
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
  V peak = V::splat(0);
  unroll<kVectors>([&](int v) { peak = maximum(peak, magnitude(x[v])); });
  return peak;
}

// Stores four vectors as items. For bytes the values must already be in range.
template <class V, class Product, bool Signed>
STAPES_INLINE void store_items(uint8_t* items, const V (&x)[4]) {
  if constexpr (Panel<V, Product>::quantised) {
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

// The items that share an entry of RowSums. Summed in halves, any four products fit 16 bits. So do sixteen
// if the two sides' lengths as vectors multiply to under 2^15, which rotated rows seldom need smaller steps for.
template <class Product>
constexpr int sum_span(int group) {
  return !kSumsInHalves<Product> ? group : is_rotated(group) ? 32 : 8;
}
constexpr float kLongestWeights = 125, kLongestActivations = 255;
static_assert((kLongestWeights + 2) * (kLongestActivations + 2) < 32768, "rounding lengthens each by 2 at most");

template <class V, class Product, class Term>
STAPES_INLINE V total_span(const float* items, int span, Term term) {
  V total = term(V::load(items));
  for (int i = V::lanes; i < span; i += V::lanes) total = total + term(V::load(items + i));
  return Product::total_by_half(total);
}

// The value that a rotated group's greatest item stands for, if its greatest magnitude is `peak`.
template <class V, class Product, Side side>
STAPES_INLINE float full_scale([[maybe_unused]] const float* row, [[maybe_unused]] int size, float peak,
                               [[maybe_unused]] float limit) {
  if constexpr (!kSumsInHalves<Product>) {
    return peak;
  } else {
    constexpr int kSpan = sum_span<Product>(kRun);
    const V shrink = V::splat(1 / peak);  // so that no square overflows or vanishes
    const auto square = [&](V x) { return (x * shrink) * (x * shrink); };
    V longest = V::splat(0);
    for (int i = 0; i < size; i += kSpan) longest = maximum(longest, total_span<V, Product>(row + i, kSpan, square));
    const float allowed = side == Side::weights ? kLongestWeights : kLongestActivations;
    return peak * greater(1.f, sqrtf(max_of(longest)) * limit / allowed);
  }
}

// Where one row's scales go, `stride` apart, and for activations its entries of RowSums.
struct GroupFacts {
  float* scales;
  int32_t* sums;
  size_t stride;
};

constexpr float kLeastPeak = 1e-30f;

template <class Product, Side side>
constexpr float byte_limit() {
  return side == Side::weights ? Product::limit : 127;
}

// Records a group whose rounded values add up to `sum`, and moves `facts` on to the next.
template <class V, class Product, Side side>
STAPES_INLINE void note_group([[maybe_unused]] const float* rounded, int size, [[maybe_unused]] int group, float peak,
                              float sum, GroupFacts& facts) {
  // A row that is not finite must not come out as numbers.
  const bool finite = fabsf(sum) <= byte_limit<Product, side>() * float(size);
  *facts.scales = finite ? peak / byte_limit<Product, side>() : NAN;
  facts.scales += facts.stride;
  if constexpr (side == Side::activations && kSumsInHalves<Product>) {
    for (int i = 0, span = sum_span<Product>(group); i < size; i += span)
      *facts.sums++ = Product::as_halves(total_span<V, Product>(rounded + i, span, [](V x) { return x; }) *
                                         V::splat(-Product::offset));
  } else if constexpr (side == Side::activations) {
    *facts.sums++ = finite ? int32_t(sum) : 0;
  }
}

// The first half of narrowing whole runs to bytes: turns them into `work`, and gives their full scale.
template <class V, class Product, Side side>
STAPES_INLINE float rotate_group(const float* row, int size, float* work) {
  V peak = V::splat(kLeastPeak);
  for (int i = 0; i < size; i += kRun) peak = maximum(rotate_run<false, V>(row + i, work + i), peak);
  return full_scale<V, Product, side>(work, size, max_of(peak), byte_limit<Product, side>());
}

template <class V, class Product, Side side>
STAPES_INLINE void round_group(float* work, int size, float peak, uint8_t* items, GroupFacts& facts) {
  const V inverse = V::splat(byte_limit<Product, side>() / peak);
  V sum = V::splat(0);
  for (int i = 0; i < size; i += 4 * V::lanes) {
    V x[4];
    unroll<4>([&](int v) { x[v] = nearest(V::load(work + i + v * V::lanes) * inverse); });
    if constexpr (kSumsInHalves<Product>) unroll<4>([&](int v) { store(work + i + v * V::lanes, x[v]); });
    sum = sum + ((x[0] + x[1]) + (x[2] + x[3]));
    store_bytes<true>(items + i, x);
  }
  note_group<V, Product, side>(work, size, kRun, peak, sum_of(sum), facts);
}

// Narrows `width` floats to items, padded with zeros to a whole run. `work` holds that many floats,
// and may be `row` itself. Weights take the product's range and offset.
template <class V, class Product, Side side>
STAPES_FLAT void narrow_row(const float* row, int width, [[maybe_unused]] int group, float* work, uint8_t* items,
                            [[maybe_unused]] GroupFacts facts) {
  const int depth = round_up(width, kRun);
  if (width < depth) {
    if (row != work) memcpy(work, row, width * sizeof(float));
    memset(work + width, 0, (depth - width) * sizeof(float));
    row = work;
  }
  if constexpr (!Panel<V, Product>::quantised) {
    store_row<V, Product>(row, depth, items);
  } else if (is_rotated(group)) {
    for (int begin = 0; begin < depth; begin += group) {
      const int size = lesser(group, depth - begin);
      const float peak = rotate_group<V, Product, side>(row + begin, size, work + begin);
      round_group<V, Product, side>(work + begin, size, peak, items + begin, facts);
    }
  } else {
    const auto larger = [](V a, V b) { return maximum(a, magnitude(b)); };
    for (int begin = 0; begin < depth; begin += group) {
      const float peak = greater(max_of(fold_row(row + begin, group, 0, V::splat(0), larger, larger)), kLeastPeak);
      const V inverse = V::splat(byte_limit<Product, side>() / peak);
      for (int i = begin; i < begin + group; i += V::lanes) store(work + i, nearest(V::load(row + i) * inverse));
      note_group<V, Product, side>(work + begin, group, group, peak, sum_row<V>(work + begin, group), facts);
    }
    store_row<V, Product>(work, depth, items);
  }
  if constexpr (side == Side::weights) add_offset<Product>(items, depth);
}

}  // namespace
}  // namespace stapes
