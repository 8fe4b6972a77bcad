#pragma once

#include <cstdint>
#include <memory>

namespace mlir {
class Pass;
}

namespace lazuli::ops {

/// Whether the message of each check starts with its op's line, and whether that has the folder.
enum class CheckLines : uint8_t { None, Short, Full };

/// `lower-torch-to-prim`: rebuilds each function of a module from the definitions of its ops, and
/// reports every op that it cannot. A random op with no key makes the function take one, last.
std::unique_ptr<mlir::Pass> createLowerTorchToPrim(CheckLines checkLines = CheckLines::None);

/// `return-mutations`: gives a function a further result for each argument that it overwrites.
std::unique_ptr<mlir::Pass> createReturnMutations();

}  // namespace lazuli::ops
