// While a module is rewritten or run, its weights are arguments that carry their elements.
#pragma once

#include <mlir/IR/BuiltinAttributeInterfaces.h>

#include "targets/target.h"
#include "targets/weight.h"

namespace lazuli::targets {

/// Where it can, it leaves the bytes where they are, and holds `owner`.
Weight readWeight(mlir::ElementsAttr elements, const std::shared_ptr<const void>& owner = nullptr);
/// Copies the bytes into a resource.
mlir::ElementsAttr writeWeight(const Weight& weight, mlir::ShapedType type, std::string name);
std::string nameOfWeight(mlir::ElementsAttr elements);

/// Null unless the value is an argument that carries its elements.
mlir::ElementsAttr carriedBy(mlir::Value value);

/// Gives the function a further such argument.
mlir::Value addWeight(mlir::func::FuncOp function, const Weight& weight, std::string name,
                      mlir::Location location);

/// Makes each large constant a further argument.
void liftWeights(mlir::func::FuncOp function);
/// Makes each argument that carries its elements a constant.
void embedWeights(mlir::func::FuncOp function, const Target& target);

/// Copies the elements that an argument is to carry.
void attachWeight(Module& module, unsigned argument, const std::string& name, const Weight& weight);
/// Lifts the weights, and takes their elements away. Those stay valid while `module` is held.
std::vector<Weight> detachWeights(const std::shared_ptr<Module>& module);

}  // namespace lazuli::targets
