// What Winograd's method must know about its operands' values.

#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/platform/transpose.h"

namespace lazuli::runtime {

/// The bits of an absolute value. They have its order, with infinity and NaN on top.
using Magnitude = int32_t;

inline constexpr Magnitude kAllButSign = 0x7fffffff, kInfiniteMagnitude = 0x7f800000;

/// A value that is this many bits below another of its tile takes on too much of that one's error.
inline constexpr int kWeakBits = 7;

inline Magnitude magnitudeOf(float value) { return std::bit_cast<Magnitude>(value) & kAllButSign; }

/// Divided by two to the power of `bits`, but above zero.
inline Magnitude lowered(Magnitude magnitude, int bits) {
  constexpr int kMantissaBits = 23;
  return std::max(magnitude - (bits << kMantissaBits), 1);
}

/// The greatest magnitude among the vectors that it is shown.
template <typename V>
class Greatest {
 public:
  using Lanes = decltype(V{} < V{});

  /// Passes the value on.
  V operator()(V value) {
    lanes_ = greater(lanes_, std::bit_cast<Lanes>(value) & kAllButSign);
    return value;
  }

  Magnitude inLane(int lane) const { return lanes_[lane]; }
  Magnitude overall() const {
    constexpr auto kAll = std::make_index_sequence<kLanes<V>>();
    Lanes all = lanes_;
#pragma GCC unroll 4
    for (int span = 1; span < kLanes<V>; span *= 2)
      all = greater(interleave<0>(all, all, kAll), interleave<1>(all, all, kAll));
    return all[0];
  }

 private:
  Lanes lanes_ = {};
};

/// `count` is a multiple of the lanes.
template <typename V>
Magnitude greatestOf(const float* values, int64_t count) {
  Greatest<V> greatest;
  for (int64_t i = 0; i < count; i += kLanes<V>) greatest(load<V>(values + i));
  return greatest.overall();
}

inline bool isWhole(float value) { return std::trunc(value) == value; }

inline bool areWhole(InstructionSet isa, const float* values, int64_t count) {
  bool are = false;
  vectorized(isa, [&]<typename>() {
    are = std::all_of(values, values + count, [](float x) { return isWhole(x); });
  });
  return are;
}

}  // namespace lazuli::runtime
