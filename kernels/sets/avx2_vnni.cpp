// AVX2 with AVX-VNNI, the 256-bit form of VNNI that needs no AVX-512.
#include "../isa/avx2.h"
#include "../make_set.h"

namespace stapes {
namespace {

// The instruction takes one unsigned and one signed side, so signed activations meet shifted weights.
template <bool Signed>
struct ByteProduct : ByteLanes {
  static constexpr int rows = 6, limit = 127, offset = Signed ? 128 : 0;

  static STAPES_INLINE Sum add(Sum sum, __m256i a, __m256i w) {
#ifdef STAPES_GCC_SPILLS_SUMS
    // Without the prefix, the assembler would choose the AVX-512 encoding.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(Signed ? w : a), "x"(Signed ? a : w));
    return sum;
#else
    return _mm256_dpbusd_avx_epi32(sum, Signed ? w : a, Signed ? a : w);
#endif
  }
};

}  // namespace

extern constexpr KernelSet avx2_vnni_set = make_set<Vec, ByteProduct>("avx2-vnni");

}  // namespace stapes
