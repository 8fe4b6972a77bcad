// What the portable arithmetic needs of NEON. `x86/instructions.h` says what each does.
#pragma once

#include <arm_neon.h>

#include <bit>

#include "runtime/quantized/vectors.h"

namespace lazuli::runtime {

/// Applies a function of registers to both halves of its operands.
Ints8 byHalves(const auto& function, auto... operands) {
  const int32x4_t low = function(__builtin_shufflevector(operands, operands, 0, 1, 2, 3)...),
                  high = function(__builtin_shufflevector(operands, operands, 4, 5, 6, 7)...);
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

inline void addPairs(Ints8& sums, Ints8 left, Ints8 right) {
  auto add = [](int32x4_t total, int32x4_t first, int32x4_t second) {
    const auto a = int16x8_t(first), b = int16x8_t(second);
    return total + vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
  };
  sums = byHalves(add, sums, left, right);
}

using Bytes16 = uint8x16_t;
inline Bytes16 loadEightBytes(const void* from) {
  return vcombine_u8(vld1_u8(static_cast<const uint8_t*>(from)), uint8x8_t{});
}

template <bool IsSigned>
Shorts16 widenedToShorts(Bytes16 bytes) {
  if constexpr (IsSigned) return __builtin_convertvector(int8x16_t(bytes), Shorts16);
  return __builtin_convertvector(bytes, Shorts16);
}
template <bool IsSigned>
Ints8 widenedToInts(Bytes16 bytes) {
  const Shorts16 all = widenedToShorts<IsSigned>(bytes);
  return __builtin_convertvector(__builtin_shufflevector(all, all, 0, 1, 2, 3, 4, 5, 6, 7), Ints8);
}

inline Ints8 withMiddleBytesSwapped(Ints8 words) {
  constexpr uint8x16_t kOrder{0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
  return byHalves([=](int32x4_t half) { return int32x4_t(vqtbl1q_u8(Bytes16(half), kOrder)); },
                  words);
}

inline Ints8 narrowedPairs(Ints8 first, Ints8 second) {
  constexpr uint8x16_t kOrder{0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30};
  return byHalves(
      [=](int32x4_t a, int32x4_t b) {
        return int32x4_t(vqtbl2q_u8({{Bytes16(a), Bytes16(b)}}, kOrder));
      },
      first, second);
}

}  // namespace lazuli::runtime
