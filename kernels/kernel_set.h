// What a kernel set offers. Plain data only: code in this header would be compiled for every
// instruction set and merged by the linker. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stapes {

class Pool;

// Depths are padded to this, int8 values are rotated in runs of it, and every panel width divides it.
constexpr int kRun = 64;
// So many weights of 4 or 5 bits share a scale and a floor.
constexpr int kBlock = 32;

// A weight matrix cut into panels of output columns. Along its depth each panel is a series of groups,
// and in int8 each group has one scale a column. In float a group is only a cache block.
struct Packed {
  const uint8_t* data;
  int outputs, depth, group;
  int screened;  // how many outputs, from the first, are exact only where they are greatest: a multiple of kRun
};

// Packs `count` rows from `first` on. Both are multiples of kRun, but for the last rows.
struct PackScreenedJob {
  const float* rows;
  int first, count;
  const float* mean;  // of all the screened rows
  Packed layout;
  uint8_t* packed;
};

// Weight (output, i) is levels[output][i] * scales[output][i / kBlock] + floors[output][i / kBlock].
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

// out = gelu(norm(x) * weight' + bias) + residual. Rows of x may overlap; out overlaps nothing.
struct LinearJob {
  const float* x;
  size_t x_stride;
  int rows;
  Norm norm;
  Packed weight;
  const float* bias;  // may be null
  bool gelu;
  const float* residual;  // may be null
  float* out;
  size_t out_stride;  // and the residual's
};

// out[row] = table[ids[row]] + positional[positions[row / count] + row % count]
struct EmbedJob {
  Packed table;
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

// Packs the `length` rows of two parts, with a bias for each key's score.
struct MemoriseJob {
  KeysAndValues parts[2];
  const float* bias;  // may be null
  int length;
  Heads heads;
  uint8_t* memory;
};

// Row r of the queries attends to all of the memory in slot slots[r / count].
struct AttendJob {
  const float* queries;
  size_t stride;
  int rows, count;
  Heads heads;
  const uint8_t* memory;
  size_t slot_bytes;
  const int32_t* slots;
  const int32_t* lengths;  // by slot
  float* out;
};

// The weights (rows, length) that one head of the queries gives to the keys of one memory.
struct WeighJob {
  const float* queries;
  size_t stride;
  int rows;
  Heads heads;
  int head;
  const uint8_t* memory;
  int length;
  float* out;
};

// Sequence s appends `count` keys and values to slot slots[s] at positions[s], and each of its queries
// attends to the positions up to its own. Position p lies in slot ancestry[slots[s]][p].
struct CausalJob {
  const float* qkv;
  int rows, count;
  Heads heads;
  void* cache;  // (slots, context, 2 * width): float for f32, otherwise bfloat16
  int context;
  const int32_t* slots;
  const int32_t* positions;
  const int32_t* ancestry;
  float* out;
};

// For each span [begin, end) of each row: the log of its summed exponentials, and its `best` greatest
// values with their columns, greatest first. Places that nothing fills hold -inf and -1.
struct SummariseJob {
  const float* values;
  int rows, width;
  const int32_t* spans;
  int spans_per_row, best;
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

// out[places[o]] = the sum over i < span of weights[o][i] * in[firsts[o] + i]
struct Banded {
  const float* weights;
  const int32_t* firsts;
  const int32_t* places;
  int outputs, span;
};

// Frame f is signal[f * hop + order[i]] for i < width. Two maps turn it into pairs of a real and an imaginary
// part, and the third turns their powers into its row of `out`.
struct SpectrumJob {
  const float* signal;
  int frames, hop, width;
  const int32_t* order;
  Banded first, second, bands;
  float* out;
};

// The kernels that read one layout of weights.
struct MatrixKernels {
  size_t (*packed_bytes)(const Packed&);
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
struct Arithmetic {
  MatrixKernels matrix;
  void (*pack)(Pool&, const float* matrix, int outputs, int depth, int group, uint8_t* packed);
  size_t (*memory_bytes)(int length, Heads);
  void (*memorise)(Pool&, const MemoriseJob&);
  void (*attend)(Pool&, const AttendJob&);
  void (*weigh)(Pool&, const WeighJob&);
  void (*attend_causally)(Pool&, const CausalJob&);
  // Multiplies out of the first-level cache on every thread, and returns the number of operations.
  double (*saturate)(Pool&, int rounds);
};

struct KernelSet {
  const char* name;
  Arithmetic f32, bf16, int8;
  BlockKernels four_bits, five_bits;
  ScreenedKernels screened;
  void (*band_powers)(Pool&, const SpectrumJob&);
  void (*norm)(Pool&, const NormJob&);
  void (*summarise)(Pool&, const SummariseJob&);
  double (*add_up)(Pool&, const float* values, size_t count);
};

}  // namespace stapes
