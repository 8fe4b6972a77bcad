#pragma once

#include "runtime/quantized/arithmetic.h"

namespace lazuli::runtime {

/// Adds each lane's four products of int8.
inline int32x4_t withDots(int32x4_t sums, int32x4_t a, int32x4_t b) {
  // The rest of the runtime must run without this extension.
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

/// Arm's dot product takes two signed bytes, or two unsigned ones.
struct WithDotProducts : InBytes {
  using Element = int8_t;

  static void add(Vector& sums, Ints8 left, Vector right) {
    sums = byHalves(withDots, sums, left, right);
  }
};

}  // namespace lazuli::runtime
