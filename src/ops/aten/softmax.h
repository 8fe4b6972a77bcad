#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// Softmax that gives zeros, rather than NaN, where every element is negative infinity.
Tensor safeSoftmax(const Tensor& x, const Ints& dims);
Tensor softmaxBackward(const Tensor& grad, const Tensor& y, const Ints& dims);

}  // namespace lazuli::ops
