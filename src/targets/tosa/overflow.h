#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace lazuli::targets {

/// An int64 this near an end of its range stands for an infinity, as in a mask or at the start of a
/// maximum. In TOSA it is as near the end of int32's.
inline bool isIntegerInfinity(int64_t number) {
  return number <= INT64_MIN + 1 || number == INT64_MAX;
}

/// Adds a check wherever an int64 of a function of primitives may need more than 32 bits.
void checkForOverflow(mlir::func::FuncOp function);

}  // namespace lazuli::targets
