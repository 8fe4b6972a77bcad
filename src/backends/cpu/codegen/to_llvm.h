#pragma once

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm
namespace mlir {
class ModuleOp;
}

namespace lazuli::cpu {

/// Lowers a module from `generateKernel`, in place, and translates it.
std::unique_ptr<llvm::Module> toLlvm(mlir::ModuleOp module, llvm::LLVMContext& context);

}  // namespace lazuli::cpu
