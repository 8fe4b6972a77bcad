#include "backends/cpu/jit/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "backends/cpu/codegen/kernel_compiler.h"
#include "ir/llvm_error.h"
#include "observe/dump.h"
#include "runtime/platform/host.h"
#include "support/lru_cache.h"

namespace lazuli::cpu {
namespace {

using Code = std::shared_ptr<runtime::KernelFunction>;

llvm::orc::JITTargetMachineBuilder hostTarget() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto host = check(llvm::orc::JITTargetMachineBuilder::detectHost());
  if (runtime::hostInstructionSet() == runtime::InstructionSet::Avx2)
    host.addFeatures({"-avx512f"});
  return host.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
}

class Jit {
 public:
  runtime::KernelTable compile(std::span<const LoopNest> nests) {
    std::unique_ptr<KernelCompiler> compiler = takeCompiler();
    runtime::KernelTable table;
    for (auto [number, nest] : llvm::enumerate(nests)) {
      std::string title = std::format("kernel {}", number);
      if (isDumped("kernel")) dump(title, compiler->mlirOf(nest));
      if (isDumped("asm")) dump("asm of " + title, compiler->assemblyOf(nest));
      table.push_back(codeOf(nest, *compiler));
    }
    std::lock_guard lock(mutex_);
    idleCompilers_.push_back(std::move(compiler));
    return table;
  }

 private:
  static constexpr size_t kKernelsKept = 4096;

  std::unique_ptr<KernelCompiler> takeCompiler() {
    std::lock_guard lock(mutex_);
    if (!idleCompilers_.empty()) return idleCompilers_.pop_back_val();
    return std::make_unique<KernelCompiler>(check(target_.createTargetMachine()));
  }

  Code codeOf(const LoopNest& nest, KernelCompiler& compiler) {
    Hash key = nest.signature();
    std::unique_lock lock(mutex_);
    if (Code* known = cache_.find(key)) return *known;
    lock.unlock();
    std::unique_ptr<llvm::MemoryBuffer> object = compiler.objectOf(nest);
    lock.lock();
    return cache_.insert(key, link(std::move(object)));
  }

  /// Into a library of its own, as all kernels have one name.
  Code link(std::unique_ptr<llvm::MemoryBuffer> object) {
    llvm::orc::JITDylib& library = check(linker_->createJITDylib(std::to_string(++linked_)));
    check(linker_->addObjectFile(library, std::move(object)));
    auto address = check(linker_->lookup(library, KernelCompiler::kSymbol));
    return {address.toPtr<runtime::KernelFunction>(), [this, &library](auto*) {
              llvm::consumeError(linker_->getExecutionSession().removeJITDylib(library));
            }};
  }

  llvm::orc::JITTargetMachineBuilder target_ = hostTarget();

  std::mutex mutex_;  // guards the rest
  std::unique_ptr<llvm::orc::LLJIT> linker_ =
      check(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(target_).create());
  llvm::SmallVector<std::unique_ptr<KernelCompiler>> idleCompilers_;
  LruCache<Code> cache_{kKernelsKept};
  int64_t linked_ = 0;
};

}  // namespace

runtime::KernelTable compileKernels(std::span<const LoopNest> nests) {
  // Never destroyed, as plans may outlive every static object.
  static auto& jit = *new Jit;
  return jit.compile(nests);
}

}  // namespace lazuli::cpu
