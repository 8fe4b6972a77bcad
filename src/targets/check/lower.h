#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/module.h"

namespace lazuli::upstream {

/// The lowered function, and what it calls with the number of an assertion that fails.
inline constexpr const char *kEntry = "entry", *kFailure = "lazuli_failure";
/// Starts the names of the functions that are worth optimising.
inline constexpr llvm::StringLiteral kHotPrefix = "hot";

void registerDialects(mlir::DialectRegistry& registry);

/// From Linalg or TOSA to the LLVM dialect. Returns the messages of the assertions.
std::vector<std::string> lowerToLlvm(Module& module);

// Its steps between MLIR's passes. These work on tensors.

/// Makes a maximum start from infinity, as TOSA specifies, not from the largest finite number.
/// TOSA's own constants and padding must not be lowered yet.
void startFromInfinity(mlir::func::FuncOp function);
/// LLVM would otherwise hold each element of such a constant, and write it into the code.
void fillLargeSplats(mlir::func::FuncOp function);
/// Gives each `linalg.generic` the loops that a plain compiler needs for speed and accuracy.
void arrangeLoops(mlir::func::FuncOp function);

// These work on buffers.

/// Frees each buffer after its last use, unless it leaves its block.
void freeBuffers(mlir::func::FuncOp function);
/// MLIR's own lowering crashes on a dimension that is split into several dynamic ones.
void lowerDynamicExpansions(mlir::func::FuncOp function);
/// Moves each Linalg op into a function, which equal ops share.
void outlineOps(mlir::func::FuncOp function);

}  // namespace lazuli::upstream
