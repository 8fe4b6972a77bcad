// Finds the integers behind a contraction's operands. No op says "quantized" by the time that it
// reaches a backend, so this reads the arithmetic: views and casts of `(q - zero) * scale`.
#pragma once

#include "ops/builder/blocks.h"
#include "passes/expansion.h"

namespace lazuli::passes {

/// If the value is that, for a `q` of int8 or uint8. A rounding to half precision is passed over.
std::optional<Quantized> quantizedBehind(mlir::Value value);

/// A matmul is taken as a convolution without positions, of `[rows, depth]` by `[columns, depth]`.
struct QuantizedOperands {
  /// A matmul's may be floats. Its parameters are single numbers, or a matmul's one for each row.
  Quantized input;
  /// Of int8. Its parameters are `[columns, groups]`, and only a matmul has several groups.
  Quantized weight;
  ConvGeometry geometry;
  int64_t groupsOfTerms;

  /// Multiplies sums by the scales that come out of them: the input's, and a weight's without
  /// groups.
  Tensor scaled(const Tensor& sums) const;
};

/// Empty unless the op is a matmul or a convolution by a quantized weight.
std::optional<QuantizedOperands> quantizedOperandsOf(Operation* op);

}  // namespace lazuli::passes
