// The GEMM microkernel: one register tile, for every precision and instruction set.
#pragma once

#include "../common.h"

namespace stapes {
namespace {

template <class V>
struct FloatProduct {
  using Item = float;
  using Sum = V;
  static constexpr int rows = V::tile_rows, offset = 0;

  static STAPES_INLINE V start(int32_t) { return V::splat(0); }
  static STAPES_INLINE V activations(const uint8_t* p) { return V::splat(read<float>(p)); }
  static STAPES_INLINE V weights(const uint8_t* p) { return V::load(reinterpret_cast<const float*>(p)); }
  static STAPES_INLINE V add(V sum, V a, V w) { return mul_add(a, w, sum); }
  static STAPES_INLINE V finish(V sum) { return sum; }
};

// Whether a product multiplies two rows by two columns at once, eight bytes deep.
template <class Product, class = void>
constexpr bool kMultipliesPairs = false;
template <class Product>
constexpr bool kMultipliesPairs<Product, decltype(void(sizeof(typename Product::Pairs)))> = true;

// A panel holds `columns` columns of a matrix. Each step down its depth is one lane a column,
// with `per_lane` consecutive items in the lane.
template <class V, class Product>
struct Panel {
  static constexpr int item_bytes = sizeof(typename Product::Item);
  static constexpr bool quantized = item_bytes == 1, precise = item_bytes == 4;
  static constexpr int lane_bytes = kMultipliesPairs<Product> ? 8 : 4, per_lane = lane_bytes / item_bytes;
  static constexpr int columns = V::lanes * V::tile_vectors;
  static constexpr int step_bytes = lane_bytes * columns;

  static constexpr size_t bytes(int depth) { return size_t(depth) * columns * item_bytes; }

  // Lays one column's items into a panel.
  static STAPES_INLINE void insert(uint8_t* panel, int column, const uint8_t* items, int depth) {
    for (int step = 0; step < depth / per_lane; ++step)
      memcpy(panel + size_t(step) * step_bytes + lane_bytes * column, items + lane_bytes * step, lane_bytes);
  }
};

// Prefetches weights while a tile runs: one step's worth of cache lines at each step.
struct Prefetcher {
  uintptr_t address;
  int stride;

  // Far enough that memory stays busy while a kernel does other work between two panels.
  static constexpr int kDistance = 12288;

  // For a panel that is read once, and so straight from memory.
  template <class P>
  static STAPES_INLINE Prefetcher streaming(const uint8_t* panel) {
    return {reinterpret_cast<uintptr_t>(panel) + kDistance, P::step_bytes};
  }

  // Keeps such a stream going over what lies between its panels.
  static STAPES_INLINE void stream_over(const uint8_t* begin, const uint8_t* end) {
    for (; begin < end; begin += kCacheLine) prefetch(reinterpret_cast<uintptr_t>(begin) + kDistance);
  }

  // For a panel that `tiles` tiles read in turn: together they fetch the next one.
  template <class P>
  static STAPES_INLINE Prefetcher shared(const uint8_t* panel, size_t bytes, const uint8_t* next, int tile, int tiles) {
    if (tiles == 1) return streaming<P>(panel);
    return {reinterpret_cast<uintptr_t>(next) + bytes * tile / tiles, ceil_div(P::step_bytes, tiles)};
  }

  template <class P>
  STAPES_INLINE void step() {
    unroll<ceil_div(P::step_bytes, kCacheLine)>([&](int line) { prefetch(address + line * kCacheLine); });
    address += stride;
  }
};

// Whether a product sums a span of items in the 16-bit halves of its lanes before it widens them.
template <class Product, class = void>
constexpr bool kSumsInHalves = false;
template <class Product>
constexpr bool kSumsInHalves<Product, decltype(void(sizeof(typename Product::Halves)))> = true;

// The correction for the offset (zero point) of byte weights, at `at[row * stride + span's index]`: the sum of a
// row's items, or for a product that sums in halves, what each span's sum starts from.
struct RowSums {
  const int32_t* at;
  size_t stride;
  int span;
};

// Adds to `sums` the products of a panel and Rows rows as far as `end`, and moves the three pointers on.
template <class V, class Product, int Rows, class Sums>
STAPES_INLINE void add_steps(Sums& sums, const uint8_t*& rows, const uint8_t* end, size_t row_bytes,
                             const uint8_t*& panel, Prefetcher& ahead) {
  using P = Panel<V, Product>;
  constexpr int kVectors = V::tile_vectors;
  // Every depth and span has an even number of steps.
  constexpr int kSteps = kSumsInHalves<Product> ? 2 : 1;
  do {
    unroll<kSteps>([&](int step) {
      ahead.step<P>();
      decltype(Product::weights(panel)) weights[kVectors];
      unroll<kVectors>([&](int v) { weights[v] = Product::weights(panel + step * P::step_bytes + 4 * V::lanes * v); });
      unroll<Rows>([&](int r) {
        const auto activations = Product::activations(rows + r * row_bytes + 4 * step);
        unroll<kVectors>([&](int v) { sums[r][v] = Product::add(sums[r][v], activations, weights[v]); });
      });
    });
    panel += kSteps * P::step_bytes;
    rows += kSteps * 4;
  } while (rows != end);
}

// Sets `halves` to the products of one span, for a product that sums in halves, and moves on to the next span.
template <class V, class Product, int Rows, class Halves>
STAPES_INLINE void sum_halves(Halves& halves, const uint8_t*& rows, size_t row_bytes, RowSums& row_sums,
                              const uint8_t*& panel, Prefetcher& ahead) {
  unroll<Rows>([&](int r) {
    const int32_t start = Product::offset ? row_sums.at[r * row_sums.stride] : 0;
    unroll<V::tile_vectors>([&](int v) { halves[r][v] = Product::start(start); });
  });
  add_steps<V, Product, Rows>(halves, rows, rows + row_sums.span, row_bytes, panel, ahead);
  ++row_sums.at;
}

// Sets `sums` to the products of a panel and Rows rows as far as `end`, for a product that multiplies pairs.
template <class V, class Product, int Rows, class Sums>
STAPES_INLINE void sum_by_pairs(Sums& sums, const uint8_t* rows, const uint8_t* end, size_t row_bytes,
                                const uint8_t* panel, Prefetcher ahead) {
  using P = Panel<V, Product>;
  constexpr int kRowPairs = ceil_div(Rows, 2), kColumnPairs = P::columns / 2;
  const auto is_lone = [](int pair) { return 2 * pair + 1 == Rows; };
  typename Product::Pairs pairs[kRowPairs][kColumnPairs];
  unroll<kRowPairs>([&](int p) { unroll<kColumnPairs>([&](int c) { pairs[p][c] = Product::start(0); }); });
  do {
    ahead.step<P>();
    decltype(Product::two_rows(rows, rows)) activations[kRowPairs];
    unroll<kRowPairs>([&](int p) {
      const uint8_t* const first = rows + 2 * p * row_bytes;
      activations[p] = Product::two_rows(first, is_lone(p) ? first : first + row_bytes);
    });
    unroll<kColumnPairs>([&](int c) {
      // All of a step's weights at once would not fit the registers beside the sums.
      if (c % 2 == 0) compiler_barrier();
      const auto weights = Product::weights(panel + 2 * P::lane_bytes * c);
      unroll<kRowPairs>([&](int p) {
        pairs[p][c] = is_lone(p) ? Product::add_lone_row(pairs[p][c], activations[p], weights)
                                 : Product::add_two_rows(pairs[p][c], activations[p], weights);
      });
    });
    panel += P::step_bytes;
    rows += P::lane_bytes;
  } while (rows != end);
  unroll<Rows>([&](int r) {
    unroll<V::tile_vectors>([&](int v) {
      const auto x = pairs[r / 2][2 * v], y = pairs[r / 2][2 * v + 1];
      sums[r][v] = is_lone(r / 2) ? Product::lone_row(x, y)
                   : r % 2        ? Product::second_row(x, y)
                                  : Product::first_row(x, y);
    });
  });
}

// Multiplies Rows rows of activations by a panel, and hands sink(row, first column, vector) the result.
// Each result is summed in the order of the depth, so it is the same in every tile.
template <class V, class Product, int Rows, class Sink>
STAPES_INLINE void multiply_tile(const uint8_t* rows, size_t row_bytes, [[maybe_unused]] RowSums row_sums,
                                 const uint8_t* panel, int depth, Prefetcher ahead, Sink sink) {
  constexpr int kVectors = V::tile_vectors;
  const auto each = [](auto body) { unroll<Rows>([&](int r) { unroll<kVectors>([&](int v) { body(r, v); }); }); };
  const uint8_t* const end = rows + depth * Panel<V, Product>::item_bytes;
  typename Product::Sum sums[Rows][kVectors];
  if constexpr (kSumsInHalves<Product>) {
    typename Product::Halves halves[Rows][kVectors];
    sum_halves<V, Product, Rows>(halves, rows, row_bytes, row_sums, panel, ahead);
    each([&](int r, int v) { sums[r][v] = Product::widen(halves[r][v]); });
    while (rows != end) {
      sum_halves<V, Product, Rows>(halves, rows, row_bytes, row_sums, panel, ahead);
      each([&](int r, int v) { sums[r][v] = Product::add_halves(sums[r][v], halves[r][v]); });
    }
  } else if constexpr (kMultipliesPairs<Product>) {
    sum_by_pairs<V, Product, Rows>(sums, rows, end, row_bytes, panel, ahead);
  } else {
    each([&](int r, int v) {
      sums[r][v] = Product::start(Product::offset ? -Product::offset * row_sums.at[r * row_sums.stride] : 0);
    });
    add_steps<V, Product, Rows>(sums, rows, end, row_bytes, panel, ahead);
  }
  each([&](int r, int v) { sink(r, v * V::lanes, Product::finish(sums[r][v])); });
}

}  // namespace
}  // namespace stapes
