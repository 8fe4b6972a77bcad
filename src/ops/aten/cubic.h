#pragma once

#include "ops/builder/arithmetic.h"

namespace lazuli::ops {

/// Keys's kernel: the weight of a sample at a distance, whose slope at 1 is `edge`.
struct Cubic {
  Tensor weight(const Tensor& offset) const {
    Tensor d = abs(offset);
    return where(d <= 1, ((edge + 2) * d - (edge + 3)) * d * d + 1,
                 where(d < 2, edge * (d - 1) * square(d - 2), 0));
  }
  Tensor slope(const Tensor& offset) const {
    Tensor d = abs(offset);
    return sign(offset) *
           where(d <= 1, (3 * (edge + 2) * d - 2 * (edge + 3)) * d, edge * (d - 2) * (3 * d - 4));
  }

  double edge = -0.75;
};

}  // namespace lazuli::ops
