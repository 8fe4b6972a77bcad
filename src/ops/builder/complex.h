// A complex tensor is two real ones while a graph is built, so no target knows of complex numbers.
// `z * w` becomes four products of reals, and `z.transpose()` two transposes. Where such a tensor
// enters or leaves a function it is pairs, as `torch.view_as_real` gives them.

#pragma once

#include <functional>

#include "ops/builder/tensor.h"
#include "support/function.h"

namespace lazuli::ops {

// These also take a real tensor.
Tensor realPart(const Tensor& x);
Tensor imaginaryPart(const Tensor& x);
Tensor conjugate(const Tensor& x);

/// The parts have one dtype, and are broadcast.
Tensor complexOf(const Tensor& real, const Tensor& imaginary);
Tensor onUnitCircle(const Tensor& angle);

Tensor toPairs(const Tensor& x);
Tensor fromPairs(const Tensor& pairs);

/// `map`, where an input or the result is complex. `Abs` gives reals.
Tensor mapComplex(Fn fn, const Tensors& inputs, DType dtype);

/// Extends a product of real tensors. One operand may be real.
Tensor bilinear(const Tensor& a, const Tensor& b,
                const std::function<Tensor(const Tensor&, const Tensor&)>& product);

}  // namespace lazuli::ops
