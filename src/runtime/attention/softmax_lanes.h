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

/// For `x <= 0` or NaN. It is within 2e-7 of the truth where that is not negligible, and 0 below
/// -88.
template <typename V>
V expOfNegative(V x) {
  // Adding this rounds to an integer, and leaves that with the exponent's bias in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127, kLog2E = std::numbers::log2e_v<float>;
  const V least = V() - 88;  // gives the exponent's bits of 0
  x = greater(least, x);
  V rounded = x * kLog2E + kRounder, rest = x * kLog2E - (rounded - kRounder);
  // The minimax polynomial for 2 to the power of `rest`.
  V power = rest * 0x1.5bba14p-10F + 0x1.3cea88p-7F;
#pragma GCC unroll 4
  for (float coefficient : {0x1.c6b752p-5F, 0x1.ebf9bcp-3F, 0x1.62e42ap-1F, 1.0F})
    power = power * rest + coefficient;
  return power * V(WordsLike<V>(rounded) << 23);
}

/// The greatest of `peak` and `rows` rows of a panel. It passes over NaN.
template <typename V>
V peakOf(V peak, const float* scores, int64_t rows) {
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
  return whereEqual(peak, V() + kHidden, V(), peak);
}
template <typename V>
V inverseOfTotal(V total) {
  return whereEqual(total, V(), V(), 1 / total);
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

  /// `factor` where the element with this number stays, and otherwise 0.
  template <typename V, typename W>
  V factorFor(W element) const {
    W bits = threefry(Words<W>(), W() + uint32_t(key), W() + uint32_t(key >> 32), element, W());
    return whereLess(bits & ((1U << kDropoutBits) - 1), W() + threshold, V(), V() + factor);
  }

  uint64_t key;
  uint32_t threshold;
  float factor;
};

}  // namespace lazuli::runtime
