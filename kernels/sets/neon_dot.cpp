// 64-bit Arm with the dot-product extension.
#include "../isa/neon_dot.h"
#include "../make_set.h"

namespace stapes {

extern constexpr KernelSet neon_dot_set = make_set<Vec, ByteProduct>("neon-dot");

}  // namespace stapes
