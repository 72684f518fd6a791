// The types and checks of the arguments that come from Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "kernel_set.h"

namespace nb = nanobind;

namespace stapes {

template <class T, int Axes>
using Dense = nb::ndarray<T, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;
// Rows may lie apart or overlap.
using Rows = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;
using Floats = Dense<const float, 1>;
using Indices = Dense<const int32_t, 1>;
using Bytes = Dense<const uint8_t, 1>;
using Output = Dense<float, 2>;

// Far above any model, and low enough that no sum of bytes and no index overflows 32 bits.
constexpr size_t kMaxDepth = 1 << 15, kMaxCount = 1 << 24;

inline void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

inline void require_size(size_t found, size_t wanted, const char* what) {
  if (found != wanted)
    throw std::invalid_argument(std::string(what) + " is " + std::to_string(found) + ", not " + std::to_string(wanted));
}

inline int within(int64_t value, int64_t low, int64_t high, const char* what) {
  if (value < low || value > high)
    throw std::invalid_argument(std::string(what) + " is " + std::to_string(value) + ", outside " +
                                std::to_string(low) + " to " + std::to_string(high));
  return int(value);
}

inline int count_of(size_t size, const char* what) { return within(int64_t(size), 1, kMaxCount, what); }

inline void require_all_within(const int32_t* values, size_t count, int64_t low, int64_t high, const char* what) {
  for (size_t i = 0; i < count; ++i) within(values[i], low, high, what);
}

inline void require_aligned(const void* data) {
  require(reinterpret_cast<uintptr_t>(data) % 4 == 0, "a buffer is not aligned to 4 bytes");
}

template <class Array>
size_t stride_of(const Array& x) {
  require((x.stride(1) == 1 || x.shape(1) == 1) && x.stride(0) >= 0, "each row must be contiguous");
  return size_t(x.stride(0));
}

template <class Array>
void require_shape(const Array& array, size_t rows, size_t columns, const char* what) {
  require_size(array.shape(0), rows, (std::string("the height of ") + what).c_str());
  require_size(array.shape(1), columns, (std::string("the width of ") + what).c_str());
}

inline const float* vector_of(const std::optional<Floats>& vector, size_t size, const char* what) {
  if (!vector) return nullptr;
  require_size(vector->size(), size, what);
  return vector->data();
}

inline Norm norm_of(const std::optional<Floats>& gain, const std::optional<Floats>& bias, size_t width) {
  require(gain.has_value() == bias.has_value(), "a norm needs a gain and a bias");
  return {vector_of(gain, width, "the size of the norm's gain"), vector_of(bias, width, "the size of the norm's bias")};
}

// Returns the number of rows that each of `sequences` has.
inline int rows_each(int rows, size_t sequences) {
  require(sequences > 0 && rows % sequences == 0, "every sequence must have the same number of rows");
  return int(rows / sequences);
}

// A converted copy would take the results away with it, or be gone when a program runs.
constexpr auto no_convert(const char* name) { return nb::arg(name).noconvert(); }

// In sequences/bindings.cpp.
void bind_sequence_kernels(nb::module_& module);

}  // namespace stapes
