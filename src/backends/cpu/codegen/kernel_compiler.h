#pragma once

#include <mlir/IR/MLIRContext.h>

#include <memory>

#include "backends/cpu/plan/loop_nest.h"

namespace llvm {
class LLVMContext;
class MemoryBuffer;
class Module;
class TargetMachine;
}  // namespace llvm

namespace lazuli::cpu {

/// Turns nests that have had their arguments extracted into code for one target, on one thread at
/// a time.
class KernelCompiler {
 public:
  /// Of the one function in each object.
  static constexpr const char* kSymbol = "lazuli_kernel";

  explicit KernelCompiler(std::unique_ptr<llvm::TargetMachine> target);
  ~KernelCompiler();

  std::string mlirOf(const LoopNest& nest);
  std::string assemblyOf(const LoopNest& nest);
  /// From the disk cache, if that has it.
  std::unique_ptr<llvm::MemoryBuffer> objectOf(const LoopNest& nest);

 private:
  std::unique_ptr<llvm::Module> optimized(const LoopNest& nest, llvm::LLVMContext& context);

  mlir::MLIRContext mlir_{mlir::MLIRContext::Threading::DISABLED};
  std::unique_ptr<llvm::TargetMachine> target_;
  Hash identity_;
};

}  // namespace lazuli::cpu
