// The Python module. Every shape, size and index is checked here; the kernels rely on that.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <optional>
#include <string>

#include "arguments.h"
#include "cpu.h"
#include "pool.h"

using namespace nb::literals;

namespace stapes {
namespace {

Heads heads_of(size_t width, int count) {
  within(int64_t(width), 1, kMaxDepth, "the width");
  require(count > 0 && width % count == 0, "the heads must divide the width");
  return {count, int(width / count)};
}

// The weights, starts and targets of a BandedMatrix.
using BandedArrays = std::tuple<Dense<const float, 2>, Indices, Indices>;

BandedMatrix banded_of(const BandedArrays& arrays, int inputs) {
  const auto& [weights, starts, targets] = arrays;
  const int outputs = within(int64_t(weights.shape(0)), 1, kMaxDepth, "the number of a banded matrix's outputs");
  const int span = within(int64_t(weights.shape(1)), 1, inputs, "the span of a banded matrix");
  require_size(starts.size(), outputs, "the number of starts");
  require_size(targets.size(), outputs, "the number of targets");
  require_all_within(starts.data(), outputs, 0, inputs - span, "the start of a band");
  require_all_within(targets.data(), outputs, 0, outputs - 1, "the target of an output");
  return {weights.data(), starts.data(), targets.data(), outputs, span};
}

PackedMatrix shape_of(int64_t outputs, int64_t depth, int64_t group, int bits, int screened) {
  require(group == kQuantBlock || (group > 0 && group % kPadding == 0), "a group is 32 or a multiple of 64");
  require(!bits || (group == kQuantBlock && depth % kQuantBlock == 0),
          "weights of 4 or 5 bits come in whole blocks of 32");
  require(!screened || (!bits && screened % kPadding == 0),
          "outputs are screened in multiples of 64, and not in blocks");
  return {nullptr, within(outputs, 1, kMaxCount, "the number of outputs"), within(depth, 1, kMaxDepth, "the depth"),
          within(group, 1, kMaxDepth, "the group"), within(screened, 0, outputs - 1, "the number screened")};
}

using Step = std::function<void(Pool&)>;

// Recorded calls, to be replayed on the same buffers like a CUDA graph. Their owner keeps those alive.
struct Program {
  int threads;
  std::vector<Step> steps;

  void run() const {
    nb::gil_scoped_release unlocked;
    PoolLock lock(threads);
    for (const Step& step : steps) step(lock.pool);
  }
};

// One kernel set at one precision. While it records, calls are kept instead of run, and so indices are
// checked inside each step.
class Kernels {
 public:
  Kernels(const std::string& name, const std::string& precision, int threads)
      : threads_(within(threads, 1, 1024, "the number of threads")), self_kv_item_bytes_(precision == "f32" ? 4 : 2) {
    for (const KernelSet* set : usable_sets())
      if (name == set->name) set_ = set;
    require(set_, "this CPU cannot run that kernel set");
    precision_ = precision == "f32"    ? &set_->f32
                 : precision == "bf16" ? &set_->bf16
                 : precision == "int8" ? &set_->int8
                                       : nullptr;
    require(precision_ && precision_->pack, "this kernel set lacks that precision");
  }

  void start_recording() { recording_.emplace(); }

  Program stop_recording() {
    require(recording_.has_value(), "nothing is being recorded");
    Program program{threads_, std::move(*recording_)};
    recording_.reset();
    return program;
  }

  // `bits` is 4 or 5 for a matrix from pack_blocks, and `screened` is above 0 for one from pack_screened.
  size_t packed_bytes(int64_t outputs, int64_t depth, int64_t group, int bits, int screened) const {
    const PackedMatrix shape = shape_of(outputs, depth, group, bits, screened);
    return matrix_kernels(bits, screened).packed_bytes(shape);
  }

  void pack(Dense<const float, 2> matrix, int group, Dense<uint8_t, 1> packed) {
    const PackedMatrix p = packed_of(packed, matrix.shape(0), matrix.shape(1), group, 0, 0);
    submit([p, precision = precision_, source = matrix.data(), target = packed.data()](Pool& pool) {
      precision->pack(pool, source, p.outputs, p.depth, p.group, target);
    });
  }

  void pack_screened(Dense<const float, 2> rows, int first, Floats mean, int outputs, int group, int screened,
                     Dense<uint8_t, 1> packed) {
    const PackedMatrix p =
        packed_of(packed, outputs, rows.shape(1), group, 0, within(screened, 1, outputs, "screened"));
    within(first, 0, outputs, "the first row");
    const int count = within(int64_t(rows.shape(0)), 1, outputs - first, "the number of rows");
    require(first % kPadding == 0 && (count % kPadding == 0 || first + count == outputs),
            "rows are packed in multiples of 64");
    submit(set_->screened.pack, PackScreenedJob{rows.data(), first, count,
                                                vector_of(mean, p.depth, "the size of the mean"), p, packed.data()});
  }

  void pack_blocks(Dense<const uint8_t, 2> levels, Dense<const float, 2> scales, Dense<const float, 2> floors, int bits,
                   Dense<uint8_t, 1> packed) {
    const BlockKernels& kernels = block_kernels(bits);
    const PackedMatrix p = packed_of(packed, levels.shape(0), levels.shape(1), kQuantBlock, bits, 0);
    require_shape(scales, p.outputs, p.depth / kQuantBlock, "the scales");
    require_shape(floors, p.outputs, p.depth / kQuantBlock, "the floors");
    for (size_t i = 0; i < scales.size(); ++i)
      require(std::isfinite(scales.data()[i]) && std::isfinite(floors.data()[i]), "a scale or a floor is not finite");
    submit(kernels.pack, PackBlocksJob{levels.data(), scales.data(), floors.data(), p.outputs, p.depth, packed.data()});
  }

  void linear(Rows x, Bytes weight, int group, std::optional<Floats> bias, std::optional<Floats> norm_gain,
              std::optional<Floats> norm_bias, Nonlinearity nonlinearity, std::optional<Dense<const float, 2>> residual,
              Output out, int bits, int screened) {
    require(!screened || !(bias || nonlinearity != Nonlinearity::none || residual),
            "a screened matrix takes no bias, GELU or residual");
    const int rows = count_of(x.shape(0), "the number of rows");
    require_size(out.shape(0), rows, "the height of the output");
    if (residual) require_shape(*residual, rows, out.shape(1), "the residual");
    submit(matrix_kernels(bits, screened).linear,
           LinearJob{x.data(), stride_of(x), rows, norm_of(norm_gain, norm_bias, x.shape(1)),
                     packed_of(weight, out.shape(1), x.shape(1), group, bits, screened),
                     vector_of(bias, out.shape(1), "the size of the bias"), nonlinearity,
                     residual ? residual->data() : nullptr, out.data(), out.shape(1)});
  }

  void norm(Dense<const float, 2> x, Floats gain, Floats bias, Output out) {
    require_shape(out, x.shape(0), x.shape(1), "the output");
    submit(set_->norm, NormJob{x.data(), count_of(x.shape(0), "the number of rows"), count_of(x.shape(1), "the width"),
                               norm_of(gain, bias, x.shape(1)), out.data()});
  }

  void embed(Indices ids, Bytes table, int entries, int group, Dense<const float, 2> positional, Indices positions,
             Output out, int bits, int screened) {
    const int rows = count_of(ids.size(), "the number of ids"), context = count_of(positional.shape(0), "the context");
    require_shape(out, rows, positional.shape(1), "the output");
    const EmbedJob job{packed_of(table, entries, out.shape(1), group, bits, screened),
                       ids.data(),
                       positional.data(),
                       positions.data(),
                       rows,
                       rows_each(rows, positions.size()),
                       out.data()};
    submit([job, context, kernel = matrix_kernels(bits, screened).embed](Pool& pool) {
      require_all_within(job.ids, job.rows, 0, job.table.outputs - 1, "an id");
      require_all_within(job.positions, job.rows / job.count, 0, context - job.count, "a position");
      kernel(pool, job);
    });
  }

  size_t packed_kv_bytes(int64_t length, size_t width, int heads) const {
    return precision_->packed_kv_bytes(within(length, 1, kMaxCount, "the number of keys"), heads_of(width, heads));
  }

  void pack_kv(Rows first, std::optional<Rows> second, std::optional<Floats> bias, int heads,
               Dense<uint8_t, 1> packed_kv) {
    const size_t width = first.shape(1) / 2;
    const auto part = [width](const Rows& rows) {
      require_size(rows.shape(1), 2 * width, "the width of keys and values");
      return KeysAndValues{rows.data(), stride_of(rows), within(int64_t(rows.shape(0)), 0, kMaxCount, "the keys")};
    };
    const KeysAndValues one = part(first), two = second ? part(*second) : KeysAndValues{};
    const int length = one.count + two.count;
    require(packed_kv.size() >= packed_kv_bytes(length, width, heads), "a window is too small for its keys");
    require_aligned(packed_kv.data());
    submit(precision_->pack_kv, PackKVJob{{one, two},
                                          vector_of(bias, length, "the size of the bias"),
                                          length,
                                          heads_of(width, heads),
                                          packed_kv.data()});
  }

  void attention(Rows queries, int heads, Dense<const uint8_t, 2> cache, Indices lengths, Indices windows, Output out) {
    const int rows = count_of(queries.shape(0), "the number of queries");
    require_shape(out, rows, queries.shape(1), "the output");
    require_size(lengths.size(), cache.shape(0), "the number of lengths");
    require_aligned(cache.data());
    require(cache.shape(1) % 4 == 0, "a window must be a multiple of 4 bytes");
    const AttentionJob job{queries.data(),
                           stride_of(queries),
                           rows,
                           rows_each(rows, windows.size()),
                           heads_of(queries.shape(1), heads),
                           cache.data(),
                           cache.shape(1),
                           windows.data(),
                           lengths.data(),
                           out.data()};
    submit([job, capacity = int64_t(lengths.size()), precision = precision_](Pool& pool) {
      for (int sequence = 0; sequence < job.rows / job.count; ++sequence) {
        const int window = within(job.windows[sequence], 0, capacity - 1, "a window");
        const int length = within(job.lengths[window], 1, kMaxCount, "the number of keys");
        require(precision->packed_kv_bytes(length, job.heads) <= job.window_bytes,
                "a window is too small for its keys");
      }
      precision->attention(pool, job);
    });
  }

  void relative_attention(Rows queries, int heads, Bytes packed_kv, Bytes positions, int group, Floats position_biases,
                          Output out) {
    const Heads shape = heads_of(queries.shape(1), heads);
    require(position_biases.size() % (size_t(2) * kPadding * heads) == 0,
            "each head has a multiple of 128 relative positions");
    const int reach = count_of(position_biases.size(), "the number of relative positions") / heads / 2;
    const int rows = within(int64_t(queries.shape(0)), 1, reach, "the number of queries");
    require_shape(out, rows, queries.shape(1), "the output");
    require(packed_kv.size() >= packed_kv_bytes(rows, queries.shape(1), heads), "a window is too small for its keys");
    require_aligned(packed_kv.data());
    require(group % kPadding == 0 && group >= shape.size, "the relative positions must be one group");
    const RelativeAttentionJob job{
        {queries.data(), stride_of(queries), rows, rows, shape, packed_kv.data(), 0, nullptr, nullptr, out.data()},
        packed_of(positions, position_biases.size(), shape.size, group, 0, 0),
        position_biases.data(),
        reach};
    submit([job = job, kernel = precision_->relative_attention](Pool& pool) mutable {
      const int32_t window = 0, length = job.attention.rows;
      job.attention.windows = &window;
      job.attention.lengths = &length;
      kernel(pool, job);
    });
  }

  void attention_weights(Rows queries, int heads, int head, Bytes packed_kv, Output out) {
    const int rows = count_of(queries.shape(0), "the number of queries");
    require_size(out.shape(0), rows, "the height of the output");
    require(packed_kv.size() >= packed_kv_bytes(out.shape(1), queries.shape(1), heads),
            "a window is too small for its keys");
    require_aligned(packed_kv.data());
    submit(
        precision_->attention_weights,
        AttentionWeightsJob{queries.data(), stride_of(queries), rows, heads_of(queries.shape(1), heads),
                            within(head, 0, heads - 1, "the head"), packed_kv.data(), int(out.shape(1)), out.data()});
  }

  void causal_attention(Dense<const float, 2> qkv, int heads, Dense<uint8_t, 3> cache,
                        Dense<const int32_t, 2> indirection, Indices slots, Indices positions, Output out) {
    const int rows = count_of(out.shape(0), "the number of rows");
    require_shape(qkv, rows, 3 * out.shape(1), "the queries, keys and values");
    require_shape(indirection, cache.shape(0), cache.shape(1), "the indirection");
    require_size(cache.shape(2), 2 * out.shape(1) * self_kv_item_bytes_, "the size of a cache entry");
    require_size(positions.size(), slots.size(), "the number of positions");
    require_aligned(cache.data());
    const CausalAttentionJob job{qkv.data(),
                                 rows,
                                 rows_each(rows, slots.size()),
                                 heads_of(out.shape(1), heads),
                                 cache.data(),
                                 count_of(cache.shape(1), "the context"),
                                 slots.data(),
                                 positions.data(),
                                 indirection.data(),
                                 out.data()};
    submit([job, last_slot = int64_t(cache.shape(0)) - 1, kernel = precision_->causal_attention](Pool& pool) {
      for (int sequence = 0; sequence < job.rows / job.count; ++sequence) {
        const int slot = within(job.slots[sequence], 0, last_slot, "a slot");
        const int position = within(job.positions[sequence], 0, job.context - job.count, "a position");
        require_all_within(job.indirection + size_t(slot) * job.context, position + job.count, 0, last_slot,
                           "a slot in the indirection");
      }
      kernel(pool, job);
    });
  }

  void depthwise(Dense<const float, 3> x, Dense<const float, 3> filter, Floats bias, int stride,
                 Nonlinearity nonlinearity, Dense<float, 3> out) {
    const int steps = count_of(x.shape(0), "the number of steps"), bins = count_of(x.shape(1), "the number of bins");
    count_of(size_t(steps) * bins, "the number of positions");
    const int time_taps = within(int64_t(filter.shape(0)), 1, kMaxDepth, "the number of taps in time");
    const int bin_taps = within(int64_t(filter.shape(1)), 1, kMaxDepth, "the number of taps in frequency");
    const int channels = within(int64_t(filter.shape(2)), 1, kMaxDepth, "the number of channels");
    require(time_taps % 2 && bin_taps % 2, "a filter has an odd number of taps");
    if (x.shape(2) != 1) require_size(x.shape(2), channels, "the number of the input's channels");
    within(stride, 1, kMaxDepth, "the stride");
    require_shape(out, (steps - 1) / stride + 1, (bins - 1) / stride + 1, "the output");
    require_size(out.shape(2), channels, "the number of the output's channels");
    submit(set_->depthwise,
           DepthwiseJob{x.data(), steps, bins, x.shape(2) == 1, filter.data(), time_taps, bin_taps, channels, stride,
                        vector_of(bias, channels, "the size of the bias"), nonlinearity, out.data()});
  }

  void glu(Dense<const float, 2> x, Output out) {
    require_shape(x, out.shape(0), 2 * out.shape(1), "the input");
    submit(set_->glu, GluJob{x.data(), count_of(out.shape(0), "the number of rows"),
                             count_of(out.shape(1), "the width"), out.data()});
  }

  void lstm_cell(Dense<const float, 2> gates, Dense<const float, 2> cell, Output new_hidden, Output new_cell) {
    const int rows = count_of(cell.shape(0), "the number of rows"), size = count_of(cell.shape(1), "the width");
    require_shape(gates, rows, size_t(4) * size, "the gates");
    require_shape(new_hidden, rows, size, "the new hidden state");
    require_shape(new_cell, rows, size, "the new cell state");
    submit(set_->lstm_cell, LstmCellJob{gates.data(), cell.data(), rows, size, new_hidden.data(), new_cell.data()});
  }

  void topk_logsumexp(Dense<const float, 2> values, Dense<const int32_t, 3> spans, Output log_sums,
                      Dense<float, 3> top_values, Dense<int32_t, 3> top_columns) {
    const int rows = count_of(values.shape(0), "the number of rows"),
              each = count_of(spans.shape(1), "the number of spans");
    count_of(size_t(rows) * each, "the number of spans");
    require_size(spans.shape(0), rows, "the height of the spans");
    require_size(spans.shape(2), 2, "the size of a span");
    require_shape(log_sums, rows, each, "the sums");
    require_shape(top_values, rows, each, "the top values");
    require_size(top_columns.size(), top_values.size(), "the number of top columns");
    const TopKJob job{values.data(),
                      rows,
                      count_of(values.shape(1), "the width"),
                      spans.data(),
                      each,
                      count_of(top_values.shape(2), "the number of top values"),
                      log_sums.data(),
                      top_values.data(),
                      top_columns.data()};
    submit([job, kernel = set_->topk_logsumexp](Pool& pool) {
      require_all_within(job.spans, size_t(2) * job.rows * job.spans_per_row, 0, job.width, "the edge of a span");
      kernel(pool, job);
    });
  }

  void band_powers(Floats signal, int hop, Indices order, const BandedArrays& first, const BandedArrays& second,
                   const BandedArrays& bands, Output out) {
    const int frames = count_of(out.shape(0), "the number of frames"), width = count_of(order.size(), "the width");
    within(hop, 1, kMaxDepth, "the hop");
    require(signal.size() >= size_t(frames - 1) * hop + width, "the signal is too short for its frames");
    require_all_within(order.data(), width, 0, width - 1, "a sample's index");
    const BandedMatrix one = banded_of(first, width), two = banded_of(second, one.outputs);
    const SpectrumJob job{signal.data(), frames, hop, width, order.data(), one, two, banded_of(bands, two.outputs / 2),
                          out.data()};
    require_size(out.shape(1), job.bands.outputs, "the width of the output");
    require(!recording_, "a spectrum cannot be recorded");
    submit(set_->band_powers, job);
  }

  uint64_t checksum(Bytes data) const {
    nb::gil_scoped_release unlocked;
    return set_->checksum(PoolLock(threads_).pool, data.data(), data.size());
  }

  // Runs `work` on one core, and returns the fields of its WorkSpan for this many threads.
  std::tuple<int64_t, int64_t, double, double> measure_work_span(nb::callable work) const {
    const auto with_pool = [this](auto action) {
      nb::gil_scoped_release unlocked;
      return action(PoolLock(threads_).pool);
    };
    with_pool(start_profiling);
    try {
      work();
    } catch (...) {
      with_pool(stop_profiling);
      throw;
    }
    const WorkSpan found = with_pool(stop_profiling);
    return {found.barriers, found.tasks, found.work_s, found.span_s};
  }

  double probe_compute(int rounds) const {
    nb::gil_scoped_release unlocked;
    return precision_->probe_compute(PoolLock(threads_).pool, rounds);
  }

  double probe_bandwidth(Floats values) const {
    nb::gil_scoped_release unlocked;
    return set_->probe_bandwidth(PoolLock(threads_).pool, values.data(), values.size());
  }

 private:
  const BlockKernels& block_kernels(int bits) const {
    return within(bits, 4, 5, "the number of bits") == 4 ? set_->four_bits : set_->five_bits;
  }

  const MatrixKernels& matrix_kernels(int bits, int screened) const {
    return screened ? set_->screened.matrix : bits ? block_kernels(bits).matrix : precision_->matrix;
  }

  template <class Array>
  PackedMatrix packed_of(const Array& bytes, size_t outputs, size_t depth, int group, int bits, int screened) const {
    PackedMatrix matrix = shape_of(int64_t(outputs), int64_t(depth), group, bits, screened);
    require_size(bytes.size(), matrix_kernels(bits, screened).packed_bytes(matrix), "the size of the packed matrix");
    require_aligned(bytes.data());
    matrix.data = bytes.data();
    return matrix;
  }

  template <class Job>
  void submit(void (*kernel)(Pool&, const Job&), const Job& job) {
    submit([kernel, job](Pool& pool) { kernel(pool, job); });
  }

  void submit(Step step) {
    if (recording_) recording_->push_back(std::move(step));
    else Program{threads_, {std::move(step)}}.run();
  }

  const int threads_;
  const size_t self_kv_item_bytes_;
  const KernelSet* set_ = nullptr;
  const PrecisionKernels* precision_ = nullptr;
  std::optional<std::vector<Step>> recording_;
};

}  // namespace
}  // namespace stapes

NB_MODULE(_kernels, module) {
  using namespace stapes;
  nb::set_leak_warnings(false);  // a model may well outlive the interpreter's clean-up

  module.def("usable_sets", [] {
    nb::dict sets;
    for (const KernelSet* set : usable_sets())
      sets[set->name] = set->bf16.pack ? nb::make_tuple("int8", "bf16", "f32") : nb::make_tuple("int8", "f32");
    return sets;
  });

  bind_sequence_kernels(module);

  nb::enum_<Nonlinearity>(module, "Nonlinearity")
      .value("none", Nonlinearity::none)
      .value("gelu", Nonlinearity::gelu)
      .value("silu", Nonlinearity::silu)
      .value("relu", Nonlinearity::relu);

  nb::class_<Program>(module, "Program").def("run", &Program::run);

  nb::class_<Kernels>(module, "Kernels")
      .def(nb::init<const std::string&, const std::string&, int>(), "name"_a, "precision"_a, "threads"_a)
      .def("start_recording", &Kernels::start_recording)
      .def("stop_recording", &Kernels::stop_recording)
      .def("packed_bytes", &Kernels::packed_bytes, "outputs"_a, "depth"_a, "group"_a, "bits"_a = 0, "screened"_a = 0)
      .def("pack_screened", &Kernels::pack_screened, no_convert("rows"), "first"_a, no_convert("mean"), "outputs"_a,
           "group"_a, "screened"_a, no_convert("packed"))
      .def("pack", &Kernels::pack, no_convert("matrix"), "group"_a, no_convert("packed"))
      .def("pack_blocks", &Kernels::pack_blocks, no_convert("levels"), no_convert("scales"), no_convert("floors"),
           "bits"_a, no_convert("packed"))
      .def("linear", &Kernels::linear, no_convert("x"), no_convert("weight"), "group"_a, no_convert("bias").none(),
           no_convert("norm_gain").none(), no_convert("norm_bias").none(), "nonlinearity"_a,
           no_convert("residual").none(), no_convert("out"), "bits"_a = 0, "screened"_a = 0)
      .def("norm", &Kernels::norm, no_convert("x"), no_convert("gain"), no_convert("bias"), no_convert("out"))
      .def("embed", &Kernels::embed, no_convert("ids"), no_convert("table"), "entries"_a, "group"_a,
           no_convert("positional"), no_convert("positions"), no_convert("out"), "bits"_a = 0, "screened"_a = 0)
      .def("packed_kv_bytes", &Kernels::packed_kv_bytes, "length"_a, "width"_a, "heads"_a)
      .def("pack_kv", &Kernels::pack_kv, no_convert("first"), no_convert("second").none(), no_convert("bias").none(),
           "heads"_a, no_convert("packed_kv"))
      .def("attention", &Kernels::attention, no_convert("queries"), "heads"_a, no_convert("cache"),
           no_convert("lengths"), no_convert("windows"), no_convert("out"))
      .def("relative_attention", &Kernels::relative_attention, no_convert("queries"), "heads"_a,
           no_convert("packed_kv"), no_convert("positions"), "group"_a, no_convert("position_biases"),
           no_convert("out"))
      .def("attention_weights", &Kernels::attention_weights, no_convert("queries"), "heads"_a, "head"_a,
           no_convert("packed_kv"), no_convert("out"))
      .def("causal_attention", &Kernels::causal_attention, no_convert("qkv"), "heads"_a, no_convert("cache"),
           no_convert("indirection"), no_convert("slots"), no_convert("positions"), no_convert("out"))
      .def("depthwise", &Kernels::depthwise, no_convert("x"), no_convert("filter"), no_convert("bias"), "stride"_a,
           "nonlinearity"_a, no_convert("out"))
      .def("glu", &Kernels::glu, no_convert("x"), no_convert("out"))
      .def("lstm_cell", &Kernels::lstm_cell, no_convert("gates"), no_convert("cell"), no_convert("new_hidden"),
           no_convert("new_cell"))
      .def("topk_logsumexp", &Kernels::topk_logsumexp, no_convert("values"), no_convert("spans"),
           no_convert("log_sums"), no_convert("top_values"), no_convert("top_columns"))
      .def("band_powers", &Kernels::band_powers, no_convert("signal"), "hop"_a, no_convert("order"),
           no_convert("first"), no_convert("second"), no_convert("bands"), no_convert("out"))
      .def("checksum", &Kernels::checksum, no_convert("data"))
      .def("measure_work_span", &Kernels::measure_work_span, "work"_a)
      .def("probe_compute", &Kernels::probe_compute, "rounds"_a)
      .def("probe_bandwidth", &Kernels::probe_bandwidth, no_convert("values"));
}
