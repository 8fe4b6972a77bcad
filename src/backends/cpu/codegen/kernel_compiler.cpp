#include "backends/cpu/codegen/kernel_compiler.h"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "backends/cpu/codegen/codegen.h"
#include "backends/cpu/codegen/to_llvm.h"
#include "backends/disk_cache.h"
#include "ir/llvm_error.h"
#include "observe/counters.h"

namespace lazuli::cpu {

KernelCompiler::KernelCompiler(std::unique_ptr<llvm::TargetMachine> target)
    : target_(std::move(target)),
      identity_(buildIdentity()
                    .add(target_->getTargetTriple().str())
                    .add(target_->getTargetCPU())
                    .add(target_->getTargetFeatureString())) {}

KernelCompiler::~KernelCompiler() = default;

std::string KernelCompiler::mlirOf(const LoopNest& nest) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  generateKernel(mlir_, nest, kSymbol)->print(stream);
  return text;
}

std::string KernelCompiler::assemblyOf(const LoopNest& nest) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = optimized(nest, context);
  llvm::SmallString<0> text;
  {
    llvm::raw_svector_ostream stream(text);
    llvm::legacy::PassManager passes;
    require(
        !target_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile),
        "LLVM cannot write assembly for this processor");
    passes.run(*module);
  }
  return std::string(text);
}

std::unique_ptr<llvm::MemoryBuffer> KernelCompiler::objectOf(const LoopNest& nest) {
  const Hash key = nest.signature().add(identity_);
  std::unique_ptr<llvm::MemoryBuffer> object = readCached(key);
  count(object ? "KernelLoad" : "KernelCompile");
  if (object) return object;
  llvm::LLVMContext context;
  object = check(llvm::orc::SimpleCompiler(*target_)(*optimized(nest, context)));
  writeCached(key, *object);
  return object;
}

std::unique_ptr<llvm::Module> KernelCompiler::optimized(const LoopNest& nest,
                                                        llvm::LLVMContext& context) {
  std::unique_ptr<llvm::Module> module = toLlvm(*generateKernel(mlir_, nest, kSymbol), context);
  module->setDataLayout(target_->createDataLayout());
  module->setTargetTriple(target_->getTargetTriple());
  llvm::Function& function = *module->getFunction(kSymbol);
  function.setDoesNotThrow();
  // LLVM would halve the vectors on Intel's servers.
  function.addFnAttr("prefer-vector-width", "512");

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(target_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, graphs, modules);
  // The code is already vectorised and hoisted, so a few passes do what -O2 would.
  llvm::FunctionPassManager passes;
  check(builder.parsePassPipeline(
      passes, "early-cse,instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),simplifycfg"));
  passes.run(function, functions);
  return module;
}

}  // namespace lazuli::cpu
