#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace lazuli::targets {

/// Replaces each call in the first function, and each kept op, by its definition, and removes the
/// other functions. Gives the names of those that have none, which stay. Throws `Error` for
/// recursion.
std::vector<std::string> inlineCalls(mlir::ModuleOp module);
std::vector<std::string> inlineCalls(Module& module);

}  // namespace lazuli::targets
