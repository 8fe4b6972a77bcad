// An op that the user asks for stays whole, as a composite of the op's own name.
#pragma once

#include <mlir/IR/Operation.h>

#include "ops/registry.h"

namespace lazuli::ops {

/// Its tensors become the composite's inputs, and its other arguments the settings, by these names.
/// `define` gets the same arguments, with the definition's own tensors. Without one, `op` declares
/// the results.
Operand::List keep(mlir::Operation* op, const std::vector<std::string>& names,
                   Operand::List arguments,
                   const std::function<Operand::List(const Operand::List&)>& define);

}  // namespace lazuli::ops
