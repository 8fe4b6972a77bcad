// Where the results of PyTorch's releases differ. The Python package finds out which this one
// gives.

#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

struct EagerVariant {
  bool fusesResizing = true;  ///< It finds a resized pixel's source by a fused multiply-add.
  bool wrapsBounds = true;    ///< A negative bound of `clamp` wraps around in an unsigned dtype.
};

/// Set once, before any op is traced.
EagerVariant& eagerVariant();

/// The place in the input of the centre of a resized pixel.
Tensor sourceOfCentre(const Tensor& index, const Tensor& step);

}  // namespace lazuli::ops
