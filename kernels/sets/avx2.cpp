// x86-64 with AVX2 and FMA.
#include "../isa/avx2.h"
#include "../make_set.h"

namespace stapes {
namespace {

// vpmaddubsw takes one unsigned and one signed side, so signed activations meet shifted weights. It saturates when
// two products pass 32,767, and these limits share that range so that the two sides err least in sum. Widening
// costs as much as multiplying, so it sums in the 16-bit halves of its lanes for a while: see matmul/quantize.h.
template <bool Signed>
struct ByteProduct : ByteLanes {
  using Halves = __m256i;
  static constexpr int rows = 5, limit = 80, activation_limit = 102, offset = Signed ? limit : 0;

  static STAPES_INLINE Halves add(Halves sum, __m256i a, __m256i w) {
    const __m256i pairs = _mm256_maddubs_epi16(Signed ? w : a, Signed ? a : w);
#ifdef STAPES_GCC_SPILLS_SUMS
    asm("vpaddw %1, %0, %0" : "+x"(sum) : "x"(pairs));
    return sum;
#else
    return _mm256_add_epi16(sum, pairs);
#endif
  }
  static STAPES_INLINE Sum widen(Halves halves) { return _mm256_madd_epi16(halves, _mm256_set1_epi16(1)); }
  static STAPES_INLINE Sum add_halves(Sum sum, Halves halves) { return _mm256_add_epi32(sum, widen(halves)); }

  // Of eight items in a row: in each one's place, the total of those that go to the same half of a lane.
  static STAPES_INLINE Vec total_by_half(Vec a) {
    const __m256 pairs = _mm256_add_ps(a.raw, _mm256_permute_ps(a.raw, 0xb1));
    return {_mm256_add_ps(pairs, _mm256_permute2f128_ps(pairs, pairs, 1))};
  }
  // Those two totals as one lane, each modulo 2^16.
  static STAPES_INLINE int32_t as_halves(Vec totals) {
    return _mm_cvtsi128_si32(
        _mm_shuffle_epi8(_mm_cvtps_epi32(_mm256_castps256_ps128(totals.raw)), _mm_cvtsi32_si128(0x09080100)));
  }
};

}  // namespace

extern constexpr KernelSet avx2_set = make_set<Vec, ByteProduct>("avx2");

}  // namespace stapes
