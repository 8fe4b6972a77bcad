// The pieces of a softmax that runs down the columns of a panel, one column in each lane.

#pragma once

#include <bit>
#include <limits>
#include <numbers>

#include "runtime/gemm/micro_kernel.h"
#include "runtime/platform/simd.h"
#include "support/approximations.h"

namespace lazuli::runtime {

inline constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// For `x <= 0` or NaN. What would be subnormal is 0.
template <typename V>
V expOfNegative(V x) {
  // Adding this rounds to an integer, and leaves that with the exponent's bias in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127, kLeast = -87.3F;
  constexpr float kLn2High = 0x1.62e4p-1F, kLn2Low = float(std::numbers::ln2 - kLn2High);
  V rounded = x * std::numbers::log2e_v<float> + kRounder, whole = rounded - kRounder;
  V rest = x - whole * kLn2High - whole * kLn2Low;
  V series = rest * (1.0F / 720) + 1.0F / 120;
#pragma GCC unroll 5
  for (float coefficient : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * rest + coefficient;
  return x < kLeast ? V() : series * V(WordsLike<V>(rounded) << 23);
}

/// The greatest of `peak` and `rows` rows of a panel. It passes over NaN.
template <typename V>
V peakOf(V peak, const float* scores, int64_t rows) {
  auto greater = [](V a, V b) { return a > b ? a : b; };
  V other = peak;  // a second chain, so that neither waits for its last result
  for (int64_t row = 0; row + 1 < rows; row += 2) {
    peak = greater(load<V>(scores + row * kPanel), peak);
    other = greater(load<V>(scores + (row + 1) * kPanel), other);
  }
  return greater(greater(load<V>(scores + (rows - 1) * kPanel), peak), other);
}

/// A query that sees no key gets weights of 0, and not NaN.
template <typename V>
V finitePeak(V peak) {
  return peak == kHidden ? V() : peak;
}
template <typename V>
V inverseOfTotal(V total) {
  return total == 0 ? V() : 1 / total;
}

/// Draws the mask that `keepMask` defines.
struct Dropout {
  template <typename W>
  struct Words {
    static W constant(int value) { return W() + uint32_t(value); }
    static W add(W a, W b) { return a + b; }
    static W exclusiveOr(W a, W b) { return a ^ b; }
    static W rotateLeft(W a, int count) { return a << count | a >> (32 - count); }
  };

  /// All ones where the element with this number stays.
  template <typename W>
  auto keeps(W element) const {
    W bits = threefry(Words<W>(), W() + uint32_t(key), W() + uint32_t(key >> 32), element, W());
    return (bits & ((1U << kDropoutBits) - 1)) >= threshold;
  }

  uint64_t key;
  uint32_t threshold;
  float factor;
};

}  // namespace lazuli::runtime
