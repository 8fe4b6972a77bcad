// While a module is rewritten or run, its weights are arguments that carry their elements.
#pragma once

#include <span>

#include "support/dtype.h"
#include "support/shape.h"
#include "targets/target.h"

namespace lazuli::targets {

/// The elements of a contiguous tensor.
struct Weight {
  DType dtype;
  Ints shape;
  std::shared_ptr<const std::byte> data;
};

/// Makes each large constant a further argument.
void liftWeights(mlir::func::FuncOp function);
/// Makes each argument that carries its elements a constant.
void embedWeights(mlir::func::FuncOp function, const Target& target);

/// Copies the elements that an argument is to carry.
void attachWeight(Module& module, unsigned argument, const std::string& name, const Weight& weight);
/// Lifts the weights, and takes their elements away. Those stay valid while `module` is held.
std::vector<Weight> detachWeights(const std::shared_ptr<Module>& module);

}  // namespace lazuli::targets
