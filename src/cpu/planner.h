#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "backend/backend.h"
#include "runtime/program.h"

namespace lazuli::cpu {

/// Turns a function of primitives into a program. Without `optimize`, every op is a step of its
/// own and nothing is kept between runs or done in place.
runtime::Program plan(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                      bool optimize);

}  // namespace lazuli::cpu
