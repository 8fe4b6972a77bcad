// Scales and zero points by blocks. Such a parameter has its tensor's rank, and each of its extents
// divides the tensor's: one of shape [64, 4] has a number for each 32 elements of a [64, 128].
#pragma once

#include "ops/builder/dims.h"

namespace lazuli::ops {

/// A tensor's shape with each dimension that has several blocks split in two, so that the
/// parameters broadcast against it.
struct Blocks {
  Blocks(const Shape& shape, const Shape& counts);

  Shape split, parameters;
  Ints inner;  ///< The dimensions of `split` that lie within a block.
};

/// `(integers - zero) * scale`.
struct Quantized {
  Tensor integers;
  std::optional<Tensor> zero, scale;  ///< In float32, by blocks.
};

/// In float32. The zero point and the scale must have the same blocks, or broadcast.
Tensor dequantized(const Quantized& x);

}  // namespace lazuli::ops
