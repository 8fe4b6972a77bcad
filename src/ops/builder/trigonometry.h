// The real functions that complex arithmetic needs beside the primitives.

#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

Tensor arcTangent(const Tensor& y, const Tensor& x);
Tensor hypot(const Tensor& a, const Tensor& b);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);

}  // namespace lazuli::ops
