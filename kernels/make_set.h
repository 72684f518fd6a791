// Builds a kernel set from an instruction set's vector and products.
#pragma once

#include <type_traits>

#include "attention/causal.h"
#include "attention/flash.h"
#include "attention/relative.h"
#include "checksum.h"
#include "matmul/linear.h"
#include "matmul/screened.h"
#include "roofline.h"
#include "sequences/conv.h"
#include "sequences/depthwise.h"
#include "sequences/gates.h"
#include "sequences/lstm.h"
#include "sequences/quantized_product.h"
#include "sequences/winograd.h"
#include "spectrum.h"
#include "topk_logsumexp.h"

namespace stapes {
namespace {

template <class V, class Product, class Layout>
constexpr MatrixKernels make_matrix_kernels() {
  return {Layout::packed_bytes, Linear<V, Product, Layout>::run, embed<Layout>};
}

template <class V, class Bytes, int Bits>
constexpr BlockKernels make_block_kernels() {
  return {make_matrix_kernels<V, LevelProduct<Bytes>, BlockWeights<V, Bytes, Bits>>(),
          BlockWeights<V, Bytes, Bits>::pack};
}

template <class V, class Product, class PV, class SelfKVItem>
constexpr PrecisionKernels make_precision_kernels() {
  using KV = PackedKV<V, Product, PV>;
  return {make_matrix_kernels<V, Product, PanelWeights<V, Product>>(),
          PanelWeights<V, Product>::pack,
          KV::bytes,
          KV::pack_kv,
          FlashAttention<V, Product, PV>::run,
          relative_attention<V, Product, PV>,
          FlashAttention<V, Product, PV>::attention_weights,
          CausalAttention<V, SelfKVItem>::run,
          ComputeProbe<V, Product>::run};
}

template <class V, class Float, class Quantized>
constexpr SequenceKernels make_sequence_kernels() {
  return {Float::columns,
          [](const SequenceWeights& weight) { return Quantized(weight).matrix_bytes(); },
          {Conv<V, Float>::run, Conv<V, Quantized>::run, WinogradConv<V>::run},
          pool_sequences<V>,
          scale_sequences<V>,
          {Lstm<V, Float>::run, Lstm<V, Quantized>::run}};
}

// PanelBytes multiplies whole bytes, in linear layers and attention. Weights of fewer bits are unpacked for Bytes.
template <class V, template <bool Signed> class Bytes, class Bf16 = void,
          template <bool Signed> class PanelBytes = Bytes>
constexpr KernelSet make_set(const char* name) {
  using Screening = ScreenedWeights<V, Bytes<true>>;
  PrecisionKernels bf16{};
  if constexpr (!std::is_void_v<Bf16>) bf16 = make_precision_kernels<V, Bf16, Bf16, uint16_t>();
  return {name,
          make_precision_kernels<V, FloatProduct<V>, FloatProduct<V>, float>(),
          bf16,
          make_precision_kernels<V, PanelBytes<true>, PanelBytes<false>, uint16_t>(),
          make_block_kernels<V, Bytes<true>, 4>(),
          make_block_kernels<V, Bytes<true>, 5>(),
          {{Screening::packed_bytes, Screening::multiply, embed<Screening>}, Screening::pack},
          make_sequence_kernels<V, FloatMultiplier<V>, QuantizedMultiplier<V, PanelBytes<true>>>(),
          Depthwise<V>::run,
          glu<V>,
          lstm_cell<V>,
          band_powers<V>,
          layer_norm<V>,
          topk_logsumexp<V>,
          Checksum::run,
          probe_bandwidth<V>};
}

}  // namespace
}  // namespace stapes
