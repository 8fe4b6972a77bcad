#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "backends/cpu/plan/loop_nest.h"

namespace lazuli::cpu {

/// A module with one `runtime::KernelFunction`, in the scf, vector, arith, math and llvm dialects.
/// `nest` has had its arguments extracted.
mlir::OwningOpRef<mlir::ModuleOp> generateKernel(mlir::MLIRContext& context, const LoopNest& nest,
                                                 llvm::StringRef name);

}  // namespace lazuli::cpu
