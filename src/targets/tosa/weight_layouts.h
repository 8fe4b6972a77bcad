#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace lazuli::targets {

/// Stores each weight as its only reader wants it, in place of a transpose or a reshape.
void rearrangeWeights(mlir::func::FuncOp function);

}  // namespace lazuli::targets
