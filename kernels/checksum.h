// A checksum that keeps up with memory, for damage and not for forgery. ops/checksum.py defines it.
#pragma once

#include "common.h"

namespace stapes {
namespace {

// As in xxHash, lanes of 32 bits each take every 64th word through a multiplication and a shift. A round can be
// undone, so a change to one word always reaches the end, and rounds do not commute, so order counts.
struct Checksum {
  static constexpr int kLanes = 64;
  static constexpr size_t kStripe = 4 * kLanes, kPiece = 256 << 10, kPrefetchDistance = 2048;
  // Each thread maps whole tables of pages, and so does not wait for another's lock on one.
  static constexpr size_t kPiecesPerTask = 8;

  static STAPES_INLINE void absorb(uint32_t (&lanes)[kLanes], const uint8_t* stripe) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t product = (lanes[lane] + read<uint32_t>(stripe + 4 * lane)) * 0x9e3779b1u;
      lanes[lane] = product ^ (product >> 15);
    }
  }

  static STAPES_INLINE uint64_t fold(uint64_t sum, uint64_t value) {
    const uint64_t product = (sum + value) * 0x9e3779b97f4a7c15u;
    return product ^ (product >> 32);
  }

  static STAPES_FLAT uint64_t of_piece(const uint8_t* data, size_t size) {
    uint32_t lanes[kLanes];
    for (uint32_t& lane : lanes) lane = 1;
    for (const uint8_t* const end = data + size / kStripe * kStripe; data != end; data += kStripe) {
      unroll<kStripe / kCacheLine>(
          [&](int line) { prefetch(reinterpret_cast<uintptr_t>(data) + kPrefetchDistance + line * kCacheLine); });
      absorb(lanes, data);
    }
    if (size % kStripe) {
      uint8_t padded[kStripe] = {};
      memcpy(padded, data, size % kStripe);
      absorb(lanes, padded);
    }
    uint64_t sum = 0;
    for (const uint32_t lane : lanes) sum = fold(sum, lane);
    return sum;
  }

  static uint64_t run(Pool& pool, const uint8_t* data, size_t size) {
    const size_t pieces = (size + kPiece - 1) / kPiece;
    uint64_t* const sums = reinterpret_cast<uint64_t*>(shared_scratch(pool, pieces * sizeof(uint64_t)));
    parallel_for(pool, int((pieces + kPiecesPerTask - 1) / kPiecesPerTask), 0, [&](int task, uint8_t*) {
      for (size_t piece = task * kPiecesPerTask; piece < lesser(pieces, (task + 1) * kPiecesPerTask); ++piece)
        sums[piece] = of_piece(data + piece * kPiece, lesser(kPiece, size - piece * kPiece));
    });
    uint64_t sum = size;
    for (size_t piece = 0; piece < pieces; ++piece) sum = fold(sum, sums[piece]);
    return sum;
  }
};

}  // namespace
}  // namespace stapes
