// The Python class of the kernels for convolutional and recurrent networks.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "../arguments.h"
#include "../cpu.h"
#include "../pool.h"

using namespace nb::literals;

namespace stapes {
namespace {

using Matrix = Dense<const float, 2>;
using OutputRows = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;

Sequences sequences_of(const Rows& x, const Indices& bounds) {
  const int rows = count_of(x.shape(0), "the number of rows");
  const int count = within(int64_t(bounds.size()) - 1, 1, kMaxCount, "the number of sequences");
  within(bounds(0), 0, 0, "the first bound");
  for (int s = 0; s < count; ++s) within(bounds(s + 1), int64_t(bounds(s)) + 1, rows, "a bound");
  return {x.data(), stride_of(x), within(int64_t(x.shape(1)), 1, kMaxDepth, "the width"), bounds.data(), count};
}

ConvAxis axis_of(const std::array<int, 4>& numbers) {
  const int taps = within(numbers[0], 1, kMaxDepth, "the number of taps");
  const int dilation = within(numbers[3], 1, kMaxDepth / taps, "the dilation");
  return {taps, within(numbers[1], 1, kMaxDepth, "the stride"),
          within(numbers[2], 0, (taps - 1) * dilation, "the padding"), dilation};
}

int output_length(int length, ConvAxis axis) {
  const int spare = length + 2 * axis.padding - (axis.taps - 1) * axis.dilation - 1;
  require(spare >= 0, "the input is shorter than the filter");
  return spare / axis.stride + 1;
}

class SequenceBindings {
 public:
  SequenceBindings(const std::string& name, int threads) : threads_(within(threads, 1, 1024, "the number of threads")) {
    for (const KernelSet* set : usable_sets())
      if (name == set->name) kernels_ = &set->sequences;
    require(kernels_, "this CPU cannot run that kernel set");
  }

  int panel_columns() const { return kernels_->panel_columns; }

  void conv(Rows x, Indices bounds, std::optional<Floats> gain, std::optional<Floats> shift,
            std::array<int, 4> time_axis, std::array<int, 4> frequency_axis, Bytes weight, Packing packing, int depth,
            Floats bias, std::optional<Matrix> residual, Activation activation, Indices out_bounds, Output out) const {
    const Sequences input = sequences_of(x, bounds);
    const ConvAxis time = axis_of(time_axis), frequency = axis_of(frequency_axis);
    require(frequency.dilation == 1, "only time can be dilated");
    within(depth, 1, kMaxDepth, "the depth");
    const int outputs = within(int64_t(bias.size()), 1, kMaxDepth, "the number of outputs");
    require(
        packing != Packing::winograd || (time.taps == 3 && time.stride == 1 && time.padding == 1 && time.dilation == 1),
        "Winograd's packing is for three taps in time, side by side and padded");
    require(depth % (time.taps * frequency.taps) == 0, "the taps must divide the depth");
    const int channels = depth / (time.taps * frequency.taps);
    require(input.width % channels == 0, "the channels must divide the width");
    const Norm norm = norm_of(gain, shift, channels);

    require_size(out_bounds.size(), bounds.size(), "the number of the output's bounds");
    within(out_bounds(0), 0, 0, "the output's first bound");
    for (int s = 0; s < input.count; ++s) {
      const int64_t end = int64_t(out_bounds(s)) + output_length(bounds(s + 1) - bounds(s), time);
      within(out_bounds(s + 1), end, end, "a bound of the output");
    }
    const size_t steps = out_bounds(input.count), out_bins = output_length(input.width / channels, frequency);
    count_of(steps * out_bins, "the number of the output's positions");
    require_shape(out, steps, out_bins * outputs, "the output");
    if (residual) require_shape(*residual, steps, out_bins * outputs, "the residual");
    run(kernels_->conv[int(packing)],
        ConvJob{input, channels, norm.gain, norm.bias, time, frequency, weights_of(weight, packing, outputs, depth, 1),
                bias.data(), residual ? residual->data() : nullptr, activation, out_bounds.data(), int(out_bins),
                out.data()});
  }

  void pool(Rows x, Indices bounds, Pooling pooling, Output out) const {
    const Sequences input = sequences_of(x, bounds);
    require_shape(out, input.count, input.width, "the output");
    run(kernels_->pool, PoolJob{input, pooling, out.data()});
  }

  void scale(Rows x, Indices bounds, Matrix gains, std::optional<Matrix> shifts, Activation activation,
             OutputRows out) const {
    const Sequences input = sequences_of(x, bounds);
    require_shape(gains, input.count, input.width, "the gains");
    if (shifts) require_shape(*shifts, input.count, input.width, "the shifts");
    require_shape(out, bounds(input.count), input.width, "the output");
    run(kernels_->scale,
        ScaleJob{input, gains.data(), shifts ? shifts->data() : nullptr, activation, out.data(), stride_of(out)});
  }

  void lstm(Matrix gates, Bytes weights, Packing packing, int size, Output hidden, Output cell, Output out) const {
    require(packing != Packing::winograd, "Winograd's packing is for convolutions");
    within(size, 1, kMaxDepth, "the size of the state");
    const int directions = within(int64_t(hidden.shape(1)) / size, 1, 2, "the number of directions");
    const int rows = count_of(gates.shape(0), "the number of rows"), width = directions * size;
    const int length = rows_each(rows, hidden.shape(0)), sequences = rows / length;
    require_shape(gates, rows, 4 * width, "the gates");
    require_shape(hidden, sequences, width, "the hidden state");
    require_shape(cell, sequences, width, "the cell state");
    require_shape(out, rows, width, "the output");
    run(kernels_->lstm[int(packing)],
        LstmJob{gates.data(), sequences, length, directions, size,
                weights_of(weights, packing, 4 * size, size, directions), hidden.data(), cell.data(), out.data()});
  }

 private:
  SequenceWeights weights_of(const Bytes& data, Packing packing, int outputs, int depth, int matrices) const {
    const SequenceWeights weights{data.data(), outputs, depth};
    const size_t columns = (outputs + panel_columns() - 1) / panel_columns() * panel_columns();
    const size_t rows = packing == Packing::winograd ? depth / 3 * kWinogradTerms : depth;
    const size_t bytes = packing == Packing::int8 ? kernels_->int8_bytes(weights) : rows * columns * sizeof(float);
    require_size(data.size(), matrices * bytes, "the size of the weights");
    require_aligned(data.data());
    return weights;
  }

  template <class Job>
  void run(void (*kernel)(Pool&, const Job&), const Job& job) const {
    nb::gil_scoped_release unlocked;
    kernel(PoolLock(threads_).pool, job);
  }

  const int threads_;
  const SequenceKernels* kernels_ = nullptr;
};

}  // namespace

void bind_sequence_kernels(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("identity", Activation::identity)
      .value("relu", Activation::relu)
      .value("leaky_relu", Activation::leaky_relu)
      .value("abs", Activation::abs)
      .value("sigmoid", Activation::sigmoid);
  nb::enum_<Packing>(module, "Packing")
      .value("f32", Packing::f32)
      .value("int8", Packing::int8)
      .value("winograd", Packing::winograd);
  nb::enum_<Pooling>(module, "Pooling")
      .value("max", Pooling::max)
      .value("mean", Pooling::mean)
      .value("variance", Pooling::variance);

  nb::class_<SequenceBindings>(module, "SequenceKernels")
      .def(nb::init<const std::string&, int>(), "name"_a, "threads"_a)
      .def_prop_ro("panel_columns", &SequenceBindings::panel_columns)
      .def("conv", &SequenceBindings::conv, no_convert("x"), no_convert("bounds"), no_convert("gain").none(),
           no_convert("shift").none(), "time"_a, "frequency"_a, no_convert("weight"), "packing"_a, "depth"_a,
           no_convert("bias"), no_convert("residual").none(), "activation"_a, no_convert("out_bounds"),
           no_convert("out"))
      .def("pool", &SequenceBindings::pool, no_convert("x"), no_convert("bounds"), "pooling"_a, no_convert("out"))
      .def("scale", &SequenceBindings::scale, no_convert("x"), no_convert("bounds"), no_convert("gains"),
           no_convert("shifts").none(), "activation"_a, no_convert("out"))
      .def("lstm", &SequenceBindings::lstm, no_convert("gates"), no_convert("weights"), "packing"_a, "size"_a,
           no_convert("hidden"), no_convert("cell"), no_convert("out"));
}

}  // namespace stapes
