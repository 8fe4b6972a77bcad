#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace lazuli::cpu {

/// Gives a matmul or a convolution its operands in bfloat16, if both were widened from that. Its
/// result stays in float32, which the prim dialect does not allow, so only the planner may follow.
void narrowContractions(mlir::func::FuncOp function);

}  // namespace lazuli::cpu
