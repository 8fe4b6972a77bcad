#include "cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "backend/counters.h"
#include "cpu/codegen.h"
#include "cpu/disk_cache.h"
#include "cpu/to_llvm.h"
#include "ir/llvm_error.h"
#include "runtime/simd.h"
#include "support/lru_cache.h"

namespace lazuli::cpu {
namespace {

using Code = std::shared_ptr<runtime::KernelFunction>;

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    auto host = check(llvm::orc::JITTargetMachineBuilder::detectHost());
    if (runtime::floatLanes() < 16) host.addFeatures({"-avx512f"});
    host.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
    identity_.add(host.getCPU()).add(host.getFeatures().getString());
    machine_ = check(host.createTargetMachine());
    linker_ = check(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(host).create());
  }

  Code compile(const LoopNest& nest) {
    std::lock_guard lock(mutex_);
    Hash key = nest.signature().add(identity_);
    if (Code* known = cache_.find(key)) return *known;
    std::unique_ptr<llvm::MemoryBuffer> object = readCached(key);
    count(object ? "KernelLoad" : "KernelCompile");
    if (!object) writeCached(key, *(object = objectOf(nest)));

    // A library for each kernel, as they all have one name.
    llvm::orc::JITDylib& library = check(linker_->createJITDylib(std::to_string(++linked_)));
    check(linker_->addObjectFile(library, std::move(object)));
    auto* function = check(linker_->lookup(library, kName)).toPtr<runtime::KernelFunction>();
    return cache_.insert(
        key, Code(function, [this, &library](auto*) {
          llvm::consumeError(linker_->getExecutionSession().removeJITDylib(library));
        }));
  }

 private:
  static constexpr size_t kKernelsKept = 4096;
  static constexpr llvm::StringLiteral kName = "lazuli_kernel";

  std::unique_ptr<llvm::MemoryBuffer> objectOf(const LoopNest& nest) {
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module = toLlvm(*generateKernel(mlir_, nest, kName), context);
    optimize(*module, *module->getFunction(kName));
    return check(llvm::orc::SimpleCompiler(*machine_)(*module));
  }

  void optimize(llvm::Module& module, llvm::Function& function) {
    module.setDataLayout(machine_->createDataLayout());
    module.setTargetTriple(machine_->getTargetTriple());
    function.setDoesNotThrow();
    // LLVM would halve the vectors on Intel's servers.
    function.addFnAttr("prefer-vector-width", "512");
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager graphs;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get());
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(graphs);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, graphs, modules);
    // The code is already vectorised and hoisted, so a few passes do what -O2 would.
    llvm::FunctionPassManager passes;
    check(builder.parsePassPipeline(
        passes,
        "early-cse,instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),simplifycfg"));
    passes.run(function, functions);
  }

  std::mutex mutex_;
  mlir::MLIRContext mlir_{mlir::MLIRContext::Threading::DISABLED};
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::orc::LLJIT> linker_;
  LruCache<Hash, Code> cache_{kKernelsKept};
  Hash identity_ = buildIdentity();
  int64_t linked_ = 0;
};

}  // namespace

Code compileKernel(const LoopNest& nest) {
  // Never destroyed, as programs may outlive every static object.
  static auto& jit = *new Jit;
  return jit.compile(nest);
}

}  // namespace lazuli::cpu
