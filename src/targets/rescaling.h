// Takes the floats out of the way from one layer's integers to the next one's. For
//
//     clamp(round(max(sums * scales + bias, 0) / step) + zero, -128, 127)
//
// it rounds the bias to a whole sum, and the rest is one composite `rescale`: a multiplier and a
// shift for each channel, a zero point and a clamp. A residual is added on a finer grid. A result
// that lies almost between two integers may so become the other one.
#pragma once

#include <llvm/ADT/DenseSet.h>

#include "ir/prim.h"
#include "ops/builder/tensor.h"

namespace lazuli::targets {

/// Int8 itself, or uint8 less 128.
ops::Tensor asSigned(const ops::Tensor& bytes);
/// What that makes of a zero point, if that is in the range of `dtype`.
std::optional<int64_t> signedZeroPoint(double zero, DType dtype);

class Rescaling {
 public:
  /// They are int32, and under 2^30.
  void noteSums(const ops::Tensor& sums) { sums_.insert(sums.value); }

  /// Empty unless the op ends such a way, all of whose numbers are known.
  std::optional<ops::Tensor> replacementFor(mlir::Operation* op) const;

 private:
  llvm::DenseSet<const void*> sums_;
};

}  // namespace lazuli::targets
