// Python numbers that an op converts to the dtype of a tensor.

#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// Whether eager converts the number without an error about overflow.
bool fitsInto(double number, DType dtype);

/// For the ops in which eager refuses a number that does not fit. Any tensor passes.
void requireFit(const Tensor& value, DType dtype);

inline void requireFit(std::initializer_list<Tensor> values, DType dtype) {
  for (const Tensor& value : values) requireFit(value, dtype);
}

inline Tensor fitted(const Tensor& value, DType dtype) {
  requireFit(value, dtype);
  return value.to(dtype);
}

/// For a bound of `clamp`. Newer releases do not let a negative one wrap around.
void requireBoundFits(const Tensor& bound, DType dtype);

/// `full`, which refuses a number where eager's `fill_` does.
Tensor filledWith(const Shape& shape, const Tensor& value, DType dtype);

}  // namespace lazuli::ops
