// The contract of each kernel, and the table of kernels that is compiled for each instruction set. Plain data only:
// code in this header would be compiled for every instruction set and merged by the linker. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sequences/jobs.h"

namespace stapes {

class Pool;

// Depths are padded with zeros to a multiple of this. Every panel width divides it.
constexpr int kPadding = 64;
// The number of 4- or 5-bit weights that share a scale and a floor, as in GGML's formats.
constexpr int kQuantBlock = 32;

// A weight matrix cut into panels of output columns. Along its depth each panel is a series of groups,
// and in int8 each group has one scale a column. In float a group is only a cache block.
struct PackedMatrix {
  const uint8_t* data;
  int outputs, depth, group;
  int screened;  // the leading outputs that are screened (see matmul/screened.h): a multiple of kPadding
};

// Packs `count` rows of a screened matrix from `first` on. Both are multiples of kPadding, but for the last rows.
struct PackScreenedJob {
  const float* rows;
  int first, count;
  const float* mean;  // of all the screened rows
  PackedMatrix layout;
  uint8_t* packed;
};

// Weight (output, i) is levels[output][i] * scales[output][i / kQuantBlock] + floors[output][i / kQuantBlock].
struct PackBlocksJob {
  const uint8_t* levels;
  const float* scales;
  const float* floors;
  int outputs, depth;
  uint8_t* packed;
};

struct Norm {
  const float* gain;  // null for none
  const float* bias;
};

// What a product can be fused with.
enum class Nonlinearity { none, gelu, silu, relu };

// out = nonlinearity(norm(x) * weight' + bias) + residual. Rows of x may overlap; out overlaps nothing.
struct LinearJob {
  const float* x;
  size_t x_stride;
  int rows;
  Norm norm;
  PackedMatrix weight;
  const float* bias;  // may be null
  Nonlinearity nonlinearity;
  const float* residual;  // may be null
  float* out;
  size_t out_stride;  // and the residual's
};

// out[row] = table[ids[row]] + positional[positions[row / count] + row % count]
struct EmbedJob {
  PackedMatrix table;
  const int32_t* ids;
  const float* positional;
  const int32_t* positions;
  int rows, count;
  float* out;
};

struct Heads {
  int count, size;
};

// Each row is the keys of all heads, and then their values.
struct KeysAndValues {
  const float* data;
  size_t stride;
  int count;
};

// Packs the `length` rows of two parts as one window of a KV cache, with a bias for each key's score.
struct PackKVJob {
  KeysAndValues parts[2];
  const float* bias;  // may be null
  int length;
  Heads heads;
  uint8_t* packed_kv;
};

// Row r of the queries attends to every key of window windows[r / count], in a cache that pack_kv filled.
struct AttentionJob {
  const float* queries;
  size_t stride;
  int rows, count;
  Heads heads;
  const uint8_t* cache;
  size_t window_bytes;
  const int32_t* windows;
  const int32_t* lengths;  // by window
  float* out;
};

// Attention within one window, with Transformer-XL's relative positions. `positions` has 2 * reach outputs for each
// head. Output reach + j - i of that head, with its bias, is added to query i's product with key j before the scaling.
struct RelativeAttentionJob {
  AttentionJob attention;  // of one window, with a key for each query and at most `reach` of them
  PackedMatrix positions;
  const float* position_biases;
  int reach;  // a multiple of kPadding
};

// The weights (rows, length) that one head of the queries gives to the keys of one window.
struct AttentionWeightsJob {
  const float* queries;
  size_t stride;
  int rows;
  Heads heads;
  int head;
  const uint8_t* packed_kv;
  int length;
  float* out;
};

// Sequence s appends `count` keys and values to slot slots[s] of the KV cache at positions[s], and each of its
// queries attends to the positions up to its own. Position p lies in slot indirection[slots[s]][p].
struct CausalAttentionJob {
  const float* qkv;
  int rows, count;
  Heads heads;
  void* cache;  // (slots, context, 2 * width): float for f32, otherwise bfloat16
  int context;
  const int32_t* slots;
  const int32_t* positions;
  const int32_t* indirection;
  float* out;
};

// For each span [begin, end) of each row: its logsumexp, and its `k` greatest values with their columns,
// greatest first. Places that nothing fills hold -inf and -1.
struct TopKJob {
  const float* values;
  int rows, width;
  const int32_t* spans;
  int spans_per_row, k;
  float* log_sums;
  float* top_values;
  int32_t* top_columns;
};

struct NormJob {
  const float* x;
  int rows, width;
  Norm norm;
  float* out;
};

// out = nonlinearity(convolution(x) + bias), each channel with a filter of its own, padded with zeros by half a filter.
// x is (steps, bins, channels), or has one channel that stands for all. The filter is (time taps, bin taps, channels).
struct DepthwiseJob {
  const float* x;
  int steps, bins;
  bool one_channel;
  const float* filter;
  int time_taps, bin_taps, channels, stride;  // taps are odd, and the stride is that of both axes
  const float* bias;
  Nonlinearity nonlinearity;
  float* out;
};

// A gated linear unit: each row of x is 2 * width long, and out = its first half * sigmoid(its second half).
struct GluJob {
  const float* x;
  int rows, width;
  float* out;
};

// One step of an LSTM, after its products. Each row of `gates` is i, f, g and o. No output overlaps an input.
struct LstmCellJob {
  const float* gates;
  const float* cell;
  int rows, size;
  float* new_hidden;
  float* new_cell;
};

// out[targets[o]] = the sum over i < span of weights[o][i] * in[starts[o] + i]
struct BandedMatrix {
  const float* weights;
  const int32_t* starts;
  const int32_t* targets;
  int outputs, span;
};

// Frame f is signal[f * hop + order[i]] for i < width. Two banded products give its Fourier transform, as
// pairs of a real and an imaginary part, and the filter bank `bands` maps their powers to its row of `out`.
struct SpectrumJob {
  const float* signal;
  int frames, hop, width;
  const int32_t* order;
  BandedMatrix first, second, bands;
  float* out;
};

// The kernels that read one layout of weights.
struct MatrixKernels {
  size_t (*packed_bytes)(const PackedMatrix&);
  void (*linear)(Pool&, const LinearJob&);
  void (*embed)(Pool&, const EmbedJob&);
};

struct BlockKernels {
  MatrixKernels matrix;
  void (*pack)(Pool&, const PackBlocksJob&);
};

struct ScreenedKernels {
  MatrixKernels matrix;
  void (*pack)(Pool&, const PackScreenedJob&);
};

// The kernels of one precision. All are null where the set lacks it.
struct PrecisionKernels {
  MatrixKernels matrix;
  void (*pack)(Pool&, const float* matrix, int outputs, int depth, int group, uint8_t* packed);
  size_t (*packed_kv_bytes)(int length, Heads);
  void (*pack_kv)(Pool&, const PackKVJob&);
  void (*attention)(Pool&, const AttentionJob&);
  void (*relative_attention)(Pool&, const RelativeAttentionJob&);
  void (*attention_weights)(Pool&, const AttentionWeightsJob&);
  void (*causal_attention)(Pool&, const CausalAttentionJob&);
  // Multiplies out of the first-level cache on every thread, and returns the number of operations.
  double (*probe_compute)(Pool&, int rounds);
};

struct KernelSet {
  const char* name;
  PrecisionKernels f32, bf16, int8;
  BlockKernels four_bits, five_bits;
  ScreenedKernels screened;
  SequenceKernels sequences;
  void (*depthwise)(Pool&, const DepthwiseJob&);
  void (*glu)(Pool&, const GluJob&);
  void (*lstm_cell)(Pool&, const LstmCellJob&);
  void (*band_powers)(Pool&, const SpectrumJob&);
  void (*norm)(Pool&, const NormJob&);
  void (*topk_logsumexp)(Pool&, const TopKJob&);
  // The same on every set and any number of threads.
  uint64_t (*checksum)(Pool&, const uint8_t* data, size_t size);
  // Reads the values from memory on every thread, and returns their sum.
  double (*probe_bandwidth)(Pool&, const float* values, size_t count);
};

}  // namespace stapes
