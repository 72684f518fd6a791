// AVX-512 without VNNI.
#include "../isa/avx512.h"
#include "../make_set.h"

namespace stapes {
namespace {

// vpmaddubsw saturates when two products pass 32,767, so weights have 7 bits. It takes one unsigned and
// one signed side, so signed activations meet shifted weights.
template <bool Signed>
struct ByteProduct : ByteLanes {
  static constexpr int rows = 6, limit = 63, offset = Signed ? 64 : 0;

  static STAPES_INLINE Sum add(Sum sum, __m512i a, __m512i w) {
    const __m512i fours = _mm512_madd_epi16(_mm512_maddubs_epi16(Signed ? w : a, Signed ? a : w), _mm512_set1_epi16(1));
#ifdef STAPES_GCC_SPILLS_SUMS
    asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(fours));
    return sum;
#else
    return _mm512_add_epi32(sum, fours);
#endif
  }
};

}  // namespace

extern constexpr KernelSet avx512_base_set = make_set<Vec, ByteProduct>("avx512-base");

}  // namespace stapes
