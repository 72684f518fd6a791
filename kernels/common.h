// Small tools of the kernels. Like the kernels they sit in an unnamed namespace, so that each kernel
// set keeps its own copy, and they avoid the standard library's templates, whose copies get merged.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>

#include "kernel_set.h"
#include "pool.h"

// clang-cl also defines _MSC_VER, but has GCC's extensions.
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define STAPES_MSVC
#define STAPES_INLINE __forceinline
#define STAPES_FLAT __declspec(noinline)
#else
#define STAPES_INLINE inline __attribute__((always_inline))
// Tiles stay in registers only if every lambda is inlined.
#define STAPES_FLAT __attribute__((flatten, noinline))
#endif

namespace stapes {
namespace {

constexpr float kLog2E = 1.44269504f;
constexpr int kCacheLine = 64;

// These two stand in for std::min and std::max.
template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

constexpr int ceil_div(int value, int step) { return (value + step - 1) / step; }

constexpr int round_up(int value, int step) { return ceil_div(value, step) * step; }

// Returns where part `index` begins when `total` things are split into `parts` nearly equal parts.
constexpr int split_point(int total, int parts, int index) { return int(int64_t(total) * index / parts); }

template <class T>
STAPES_INLINE T read(const void* source) {
  T value;
  memcpy(&value, source, sizeof value);
  return value;
}

STAPES_INLINE uint16_t to_bf16(float value) {
  const uint32_t bits = read<uint32_t>(&value);
  return uint16_t((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

STAPES_INLINE float to_float(uint16_t value) {
  const uint32_t bits = uint32_t(value) << 16;
  return read<float>(&bits);
}

STAPES_INLINE float to_float(float value) { return value; }

// Takes a number, since the address may lie past the end of its array.
STAPES_INLINE void prefetch(uintptr_t address) {
#if defined(STAPES_MSVC) && defined(_M_X64)
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
#elif defined(STAPES_MSVC)
  __prefetch(reinterpret_cast<const void*>(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  // Without this, GCC finds that a lambda which only prefetches has no effect, and drops the call.
  asm volatile("");
#endif
}

// Makes the compiler load a value again, where keeping it would spill a tile's sums.
STAPES_INLINE void compiler_barrier() {
#ifndef STAPES_MSVC
  asm volatile("" ::: "memory");
#endif
}

template <class Body, int... Index>
#ifdef __clang__
__attribute__((flatten))  // Clang's reaches only the calls that a function makes itself
#endif
STAPES_INLINE void unroll_over(Body& body, std::integer_sequence<int, Index...>) {
  (body(Index), ...);
}

template <int Count, class Body>
STAPES_INLINE void unroll(Body body) {
  unroll_over(body, std::make_integer_sequence<int, Count>{});
}

template <int Value>
struct Constant {
  static constexpr int value = Value;
};

// Calls body(Constant<value>{}) for a value from 1 to Most.
template <int Most, class Body>
STAPES_INLINE void with_constant(int value, const Body& body) {
  if (value == Most) return body(Constant<Most>{});
  if constexpr (Most > 1) with_constant<Most - 1>(value, body);
}

// Calls body(index, scratch) for each index below `count`, on the pool's threads.
template <class Body>
void parallel_for(Pool& pool, int count, size_t scratch_bytes, const Body& body) {
  const Task task = [](const void* context, int index, uint8_t* scratch) {
    (*static_cast<const Body*>(context))(index, scratch);
  };
  run_tasks(pool, count, scratch_bytes, task, &body);
}

}  // namespace
}  // namespace stapes
