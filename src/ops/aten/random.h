#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// The mask of dropout: each element is true, independently, with probability `1 - p`.
Tensor keepMask(const Key& key, const Shape& shape, double p);
/// `x` with what the mask drops zeroed, and the rest scaled to keep the mean.
Tensor dropout(const Tensor& x, const Tensor& mask, double p);

}  // namespace lazuli::ops
