#pragma once

#include <memory>

namespace mlir {
class Pass;
}

namespace lazuli::ops {

/// `lower-torch-to-prim`: rebuilds each function of a module from the definitions of its ops.
std::unique_ptr<mlir::Pass> createLowerTorchToPrim();

}  // namespace lazuli::ops
