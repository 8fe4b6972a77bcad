#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// In `[0, 1)`, and still so when rounded to `dtype`. The streams of one key are independent.
Tensor unitInterval(const Key& key, const Shape& shape, DType dtype, int stream = 0);
/// In float64, with rate 1. It is never zero, since callers divide by it.
Tensor exponential(const Key& key, const Shape& shape);
/// Uses the streams 0 and 1.
Tensor standardNormal(const Key& key, const Shape& shape, DType dtype);

/// The mask of dropout: each element is true, independently, with probability `1 - p`.
Tensor keepMask(const Key& key, const Shape& shape, double p);
/// `x` with what the mask drops zeroed, and the rest scaled to keep the mean.
Tensor dropout(const Tensor& x, const Tensor& mask, double p);

}  // namespace lazuli::ops
