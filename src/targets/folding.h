// Work on embedded weights alone is done once, when a module is exported.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "targets/weight.h"

namespace mlir::func {
class FuncOp;
}

namespace lazuli::targets {

/// Runs a function of primitives, given as text. Gives the bytes of each result.
using Evaluator = std::function<std::vector<std::shared_ptr<const std::byte>>(
    const std::string& text, std::span<const Weight> arguments)>;

/// Replaces that work by new weights wherever those take no more room. A scale and a shift after a
/// convolution, as from batch norm, go into its filter and one bias.
void foldWeights(mlir::func::FuncOp function, const Evaluator& evaluate);

}  // namespace lazuli::targets
