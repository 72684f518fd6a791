// 64-bit Arm with the int8 matrix-multiply extension.
#include "../isa/neon_dot.h"
#include "../make_set.h"

namespace stapes {
namespace {

// smmla multiplies eight items of two rows by eight items of two columns. A lone row meets the same weights in a
// dot product. Both have a form for unsigned activations, so weights need no offset.
template <bool Signed>
struct MatrixProduct : ByteLanes {
  using Pairs = int32x4_t;
  static constexpr int rows = 6, limit = 127, offset = 0;

  static STAPES_INLINE uint8x16_t two_rows(const uint8_t* first, const uint8_t* second) {
    return vcombine_u8(vld1_u8(first), vld1_u8(second));
  }
  static STAPES_INLINE Pairs add_two_rows(Pairs sums, uint8x16_t a, uint8x16_t w) {
    if constexpr (Signed) return vmmlaq_s32(sums, vreinterpretq_s8_u8(a), vreinterpretq_s8_u8(w));
    else return vusmmlaq_s32(sums, a, vreinterpretq_s8_u8(w));
  }
  // `a` holds the row twice.
  static STAPES_INLINE Pairs add_lone_row(Pairs sums, uint8x16_t a, uint8x16_t w) {
    if constexpr (Signed) return vdotq_s32(sums, vreinterpretq_s8_u8(a), vreinterpretq_s8_u8(w));
    else return vusdotq_s32(sums, a, vreinterpretq_s8_u8(w));
  }

  // These take the sums of two neighbouring pairs of columns, and give one row's for all four.
  static STAPES_INLINE Sum first_row(Pairs x, Pairs y) { return vcombine_s32(vget_low_s32(x), vget_low_s32(y)); }
  static STAPES_INLINE Sum second_row(Pairs x, Pairs y) { return vcombine_s32(vget_high_s32(x), vget_high_s32(y)); }
  static STAPES_INLINE Sum lone_row(Pairs x, Pairs y) { return vpaddq_s32(x, y); }
};

}  // namespace

extern constexpr KernelSet neon_i8mm_set = make_set<Vec, ByteProduct, void, MatrixProduct>("neon-i8mm");

}  // namespace stapes
