#include "cpu.h"

#if defined(STAPES_X86) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(STAPES_X86)
#include <cpuid.h>
#elif defined(STAPES_ARM) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(STAPES_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(STAPES_ARM) && defined(_WIN32)
#include <windows.h>
#endif

namespace stapes {

extern const KernelSet portable_set;

#if defined(STAPES_X86)

extern const KernelSet avx2_set, avx2_vnni_set, avx512_base_set, avx512_vnni_set, avx512_bf16_set;

namespace {

struct Leaf {
  unsigned eax, ebx, ecx, edx;
};

Leaf cpuid(int leaf, int part = 0) {
  Leaf r{};
#ifdef _MSC_VER
  __cpuidex(reinterpret_cast<int*>(&r), leaf, part);
#else
  __cpuid_count(leaf, part, r.eax, r.ebx, r.ecx, r.edx);
#endif
  return r;
}

// The registers that the operating system saves.
unsigned saved_state() {
#if defined(_MSC_VER) && !defined(__clang__)
  return unsigned(_xgetbv(0));
#else
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool has(unsigned word, unsigned bits) { return (word & bits) == bits; }

}  // namespace

std::vector<const KernelSet*> usable_sets() {
  constexpr unsigned kFmaOsxsaveAvx = 1u << 12 | 1u << 27 | 1u << 28, kYmmState = 0x06, kZmmState = 0xe6;
  constexpr unsigned kAvx2 = 1u << 5, kAvx512FDqBwVl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  constexpr unsigned kVnni = 1u << 11, kBf16 = 1u << 5;
  const bool avx2 = cpuid(0).eax >= 7 && has(cpuid(1).ecx, kFmaOsxsaveAvx) && has(saved_state(), kYmmState) &&
                    has(cpuid(7).ebx, kAvx2);
  const bool avx512 = avx2 && has(saved_state(), kZmmState) && has(cpuid(7).ebx, kAvx512FDqBwVl);
  const bool vnni = avx512 && has(cpuid(7).ecx, kVnni);
  const unsigned newer = avx2 && cpuid(7).eax >= 1 ? cpuid(7, 1).eax : 0;
  std::vector<const KernelSet*> sets;
  if (vnni && has(newer, kBf16)) sets.push_back(&avx512_bf16_set);
  if (vnni) sets.push_back(&avx512_vnni_set);
#ifdef STAPES_AVX2_VNNI
  constexpr unsigned kAvxVnni = 1u << 4;
  if (has(newer, kAvxVnni)) sets.push_back(&avx2_vnni_set);
#endif
  if (avx512) sets.push_back(&avx512_base_set);
  if (avx2) sets.push_back(&avx2_set);
  sets.push_back(&portable_set);
  return sets;
}

#elif defined(STAPES_ARM)

extern const KernelSet neon_base_set, neon_dot_set, neon_i8mm_set;

namespace {

struct Extensions {
  bool dot_product, i8mm;
};

Extensions find_extensions() {
#if defined(__linux__)
  constexpr unsigned long kAsimdDotProduct = 1ul << 20, kI8mm = 1ul << 13;
  return {(getauxval(AT_HWCAP) & kAsimdDotProduct) != 0, (getauxval(AT_HWCAP2) & kI8mm) != 0};
#elif defined(__APPLE__)
  const auto has = [](const char* name) {
    int present = 0;
    size_t size = sizeof present;
    return sysctlbyname(name, &present, &size, nullptr, 0) == 0 && present;
  };
  return {has("hw.optional.arm.FEAT_DotProd"), has("hw.optional.arm.FEAT_I8MM")};
#elif defined(_WIN32)
  Extensions found{IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0, false};
#ifdef PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE  // only in recent SDKs
  found.i8mm = IsProcessorFeaturePresent(PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE) != 0;
#endif
  return found;
#else
  return {false, false};
#endif
}

}  // namespace

std::vector<const KernelSet*> usable_sets() {
  const Extensions found = find_extensions();
  std::vector<const KernelSet*> sets;
#ifdef STAPES_NEON_I8MM
  if (found.dot_product && found.i8mm) sets.push_back(&neon_i8mm_set);
#endif
  if (found.dot_product) sets.push_back(&neon_dot_set);
  sets.push_back(&neon_base_set);
  sets.push_back(&portable_set);
  return sets;
}

#else

std::vector<const KernelSet*> usable_sets() { return {&portable_set}; }

#endif

}  // namespace stapes
