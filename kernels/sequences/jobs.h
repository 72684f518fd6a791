// The contracts of the kernels for convolutional and recurrent networks, from f32 to f32. Plain data only, as in
// kernel_set.h. Sequences lie end to end: sequence s is the rows from bounds[s] to bounds[s + 1]. No output overlaps an
// input.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stapes {

class Pool;

enum class Activation { identity, relu, leaky_relu, abs, sigmoid };
enum class Pooling { max, mean, variance };

struct Sequences {
  const float* values;
  size_t stride;
  int width;
  const int32_t* bounds;
  int count;
};

// How a matrix is packed:
// - f32: (panels, depth, SequenceKernels::panel_columns), with zeros for the outputs that the last panel lacks.
// - int8: as a linear layer's, in one group.
// - winograd: kWinogradTerms matrices as for f32, each a third as deep: the transform of three taps in time.
enum class Packing { f32, int8, winograd };
constexpr int kWinogradTerms = 6;

struct SequenceWeights {
  const uint8_t* data;
  int outputs, depth;
};

struct ConvAxis {
  int taps, stride, padding, dilation;
};

// out = activation(convolution(relu(x * gain + shift)) + bias + residual), with each sequence padded by zeros.
// A row of x is (bins, channels), one of out is (out_bins, outputs), and the depth is (time tap, bin tap, channel).
struct ConvJob {
  Sequences x;
  int channels;
  const float* gain;  // for each channel; null for no gain, shift or ReLU
  const float* shift;
  ConvAxis time, frequency;
  SequenceWeights weight;
  const float* bias;
  const float* residual;  // may be null
  Activation activation;
  const int32_t* out_bounds;
  int out_bins;
  float* out;
};

// Row s of `out` is the maximum, mean or population variance of each column of sequence s, which is not empty.
struct PoolJob {
  Sequences x;
  Pooling pooling;
  float* out;
};

// out = activation(x * gains[s] + shifts[s]) in sequence s.
struct ScaleJob {
  Sequences x;
  const float* gains;
  const float* shifts;  // may be null
  Activation activation;
  float* out;
  size_t out_stride;
};

// The recurrence of an LSTM over sequences of one length. A second direction runs backwards.
struct LstmJob {
  const float* gates;  // (sequences, length, directions, 4, size): the input's share of gates i, f, g and o
  int sequences, length, directions, size;
  SequenceWeights weights;  // a matrix of 4 * size outputs for each direction
  float* hidden;            // (sequences, directions, size): the state before, and then after
  float* cell;
  float* out;  // (sequences, length, directions, size)
};

struct SequenceKernels {
  int panel_columns;
  size_t (*int8_bytes)(const SequenceWeights&);
  void (*conv[3])(Pool&, const ConvJob&);  // by Packing
  void (*pool)(Pool&, const PoolJob&);
  void (*scale)(Pool&, const ScaleJob&);
  void (*lstm[2])(Pool&, const LstmJob&);  // by Packing, but for winograd
};

}  // namespace stapes
