// The definition of an op that the user keeps whole becomes a private function.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/prim.h"

namespace lazuli::targets {

/// The op's name as the targets spell it: `aten.gelu`.
std::string dottedName(prim::CompositeOp kept);

/// Repeats the checks of each definition before its op, and takes them out of the definition.
void hoistChecksOfKeptOps(mlir::func::FuncOp function);

/// Gives each kept op the name of its function. Equal ops share one. An op without a definition
/// gets none.
void outlineKeptOps(mlir::func::FuncOp function);

/// Moves those functions into an inner module: Arm's tools take only one function at the top.
void encloseDefinitions(mlir::ModuleOp module);

}  // namespace lazuli::targets
