#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mlir {
class Pass;
}

namespace lazuli::ops {

/// Whether the message of each check starts with its op's line, and whether that has the folder.
enum class CheckLines : uint8_t { None, Short, Full };

/// The ops that are to stay whole, such as `aten::add.Tensor`, with the names of their arguments.
using KeptOps = std::map<std::string, std::vector<std::string>>;

/// `lower-torch-to-prim`: rebuilds each function of a module from the definitions of its ops, and
/// reports every op that it cannot. A random op with no key makes the function take one, last.
std::unique_ptr<mlir::Pass> createLowerTorchToPrim(CheckLines checkLines = CheckLines::None,
                                                   KeptOps kept = {});

/// `return-mutations`: gives a function a further result for each argument that it overwrites.
std::unique_ptr<mlir::Pass> createReturnMutations();

}  // namespace lazuli::ops
