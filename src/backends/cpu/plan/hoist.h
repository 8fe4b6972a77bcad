#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace lazuli::cpu {

/// Work on stable arguments, taken out of a function, which has a new argument for its result.
struct HoistedWork {
  std::vector<int> inputs;  ///< Argument numbers, from the largest tensor.
  bool isWeight = false;    ///< Of a matmul or a convolution, which has it to itself.
  /// Null if the result is the one input itself, which is then only to be packed.
  mlir::OwningOpRef<mlir::func::FuncOp> function;
};

/// Hoists the weights of matmuls and convolutions, and small vectors that are then broadcast.
/// The new arguments come last, in the order of the result. The ops that are now unused remain.
std::vector<HoistedWork> hoistStableWork(mlir::func::FuncOp function);

}  // namespace lazuli::cpu
