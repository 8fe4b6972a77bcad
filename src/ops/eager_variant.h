// Where the results of PyTorch's releases differ. The Python package finds out which this one
// gives.

#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

struct EagerVariant {
  bool fusesResizing = true;  ///< Linear resizing finds its sources by fused multiply-adds.
  bool wrapsBounds = true;    ///< A negative bound of `clamp` wraps around in an unsigned dtype.
};

/// Set once, before any op is traced.
EagerVariant& eagerVariant();

/// The place in the input of the centre of a resized pixel. A fused one is rounded once.
Tensor sourceOfCentre(const Tensor& index, const Tensor& step, bool isFused);

}  // namespace lazuli::ops
