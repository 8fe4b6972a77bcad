#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace lazuli::targets {

/// The translator holds each integer as an i32. Where an i8 is widened, only moved, and narrowed
/// again, this drops both casts.
void moveNarrowIntegers(mlir::func::FuncOp function);

}  // namespace lazuli::targets
