#pragma once

#include <memory>

namespace mlir {
class Pass;
}

namespace lazuli::ops {

/// `lower-torch-to-prim`: rebuilds each function of a module from the definitions of its ops, and
/// reports every op that it cannot. A random op with no key makes the function take one, last. With
/// `locateChecks`, the message of each check starts with the op's line.
std::unique_ptr<mlir::Pass> createLowerTorchToPrim(bool locateChecks = false);

/// `return-mutations`: gives a function a further result for each argument that it overwrites.
std::unique_ptr<mlir::Pass> createReturnMutations();

}  // namespace lazuli::ops
