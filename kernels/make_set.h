// Builds a kernel set from an instruction set's vector and products.
#pragma once

#include <type_traits>

#include "attention.h"
#include "causal.h"
#include "limits.h"
#include "linear.h"
#include "screened.h"
#include "spectrum.h"
#include "summarise.h"

namespace stapes {
namespace {

template <class V, class Product, class Layout>
constexpr MatrixKernels make_matrix_kernels() {
  return {Layout::packed_bytes, Linear<V, Product, Layout>::run, embed<Layout>};
}

template <class V, class Bytes, int Bits>
constexpr BlockKernels make_block_kernels() {
  return {make_matrix_kernels<V, LevelProduct<Bytes>, Blocks<V, Bytes, Bits>>(), Blocks<V, Bytes, Bits>::pack};
}

template <class V, class Product, class Mixing, class Cached>
constexpr Arithmetic make_arithmetic() {
  using Keys = Memory<V, Product, Mixing>;
  return {make_matrix_kernels<V, Product, Weights<V, Product>>(),
          Weights<V, Product>::pack,
          Keys::bytes,
          Keys::memorise,
          Attention<V, Product, Mixing>::run,
          Attention<V, Product, Mixing>::weigh,
          CausalAttention<V, Cached>::run,
          Saturation<V, Product>::run};
}

template <class V, template <bool Signed> class Bytes, class Bf16 = void>
constexpr KernelSet make_set(const char* name) {
  using Tall = Screened<V, Bytes<true>>;
  Arithmetic bf16{};
  if constexpr (!std::is_void_v<Bf16>) bf16 = make_arithmetic<V, Bf16, Bf16, uint16_t>();
  return {name,
          make_arithmetic<V, FloatProduct<V>, FloatProduct<V>, float>(),
          bf16,
          make_arithmetic<V, Bytes<true>, Bytes<false>, uint16_t>(),
          make_block_kernels<V, Bytes<true>, 4>(),
          make_block_kernels<V, Bytes<true>, 5>(),
          {{Tall::packed_bytes, Tall::multiply, embed<Tall>}, Tall::pack},
          band_powers<V>,
          normalise<V>,
          summarise<V>,
          add_up<V>};
}

}  // namespace
}  // namespace stapes
