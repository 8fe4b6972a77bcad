#include "targets/check/function.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include <mlir/IR/BuiltinOps.h>
#include <cmath>
#include <csetjmp>
#include <unordered_set>

#include "ir/element_type.h"
#include "ir/llvm_error.h"
#include "support/isolated.h"
#include "support/limits.h"
#include "support/window.h"
#include "targets/check/lower.h"

// LLVM may call these of the compiler's runtime, which the process does not export.
extern "C" void __extendhfsf2(), __truncsfhf2(), __truncdfhf2(), __truncsfbf2(), __truncdfbf2();

namespace lazuli::upstream {
namespace {

constexpr int64_t kOutOfMemory = -1;

/// The generated code has no destructors to run, so a failure can jump out of it.
struct Run {
  ~Run() { std::ranges::for_each(allocations, std::free); }
  std::unordered_set<void*> allocations;
  std::jmp_buf exit;
  int64_t failure = 0;
};

thread_local Run* current = nullptr;

void failRun(int64_t failure) {
  current->failure = failure;
  std::longjmp(current->exit, 1);
}

void* allocate(size_t bytes) {
  void* memory = std::malloc(bytes);
  if (!memory) failRun(kOutOfMemory);
  current->allocations.insert(memory);
  return memory;
}

void release(void* memory) {
  current->allocations.erase(memory);
  std::free(memory);
}

using Entry = void(int64_t* const* descriptors);

bool completes(Entry* entry, int64_t* const* descriptors) {
  if (setjmp(current->exit)) return false;
  entry(descriptors);
  return true;
}

/// Adds `call`, which takes the pointers that MLIR's C interface wants from an array.
void addCaller(llvm::Module& module) {
  llvm::Function* inner = module.getFunction(std::string("_mlir_ciface_") + kEntry);
  llvm::IRBuilder<> builder(module.getContext());
  auto* caller = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
      llvm::Function::ExternalLinkage, "call", module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", caller));
  std::vector<llvm::Value*> pointers;
  for (size_t i = 0; i < inner->arg_size(); ++i)
    pointers.push_back(builder.CreateLoad(
        builder.getPtrTy(), builder.CreateConstGEP1_64(builder.getPtrTy(), caller->getArg(0), i)));
  builder.CreateCall(inner, pointers);
  builder.CreateRetVoid();
}

std::unique_ptr<llvm::MemoryBuffer> compile(const llvm::Module& whole,
                                            llvm::orc::JITTargetMachineBuilder host, bool hot) {
  llvm::ValueToValueMapTy mapping;
  auto part = llvm::CloneModule(whole, mapping, [&](const llvm::GlobalValue* global) {
    return global->getName().starts_with(kHotPrefix) == hot;
  });
  auto machine = check(
      host.setCodeGenOptLevel(hot ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None)
          .createTargetMachine());
  part->setDataLayout(machine->createDataLayout());
  part->setTargetTriple(machine->getTargetTriple());
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  llvm::PassBuilder builder(machine.get(), tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, graphs, modules);
  llvm::ModulePassManager passes;
  check(builder.parsePassPipeline(passes, hot ? "default<O2>" : "function(instsimplify,dce)"));
  passes.run(*part, modules);
  return check(llvm::orc::SimpleCompiler(*machine)(*part));
}

llvm::orc::JITTargetMachineBuilder describeHost() {
  [[maybe_unused]] static const bool once =
      llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
  auto host = check(llvm::orc::JITTargetMachineBuilder::detectHost());
  host.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  return host;
}

/// The parts of a compiled function: two object files, a byte for each result's dtype, the same for
/// its rank, and then the messages of the assertions.
enum CompiledPart : uint8_t { kColdObject, kHotObject, kResultDTypes, kResultRanks, kMessages };

Answer compileText(const std::string& text, const llvm::orc::JITTargetMachineBuilder& host) {
  Answer parts(kMessages);
  Module module(registerDialects);
  module.parse(text);
  mlir::FunctionType signature = module.function().getFunctionType();
  for (mlir::Type type : signature.getResults()) {
    auto tensor = mlir::cast<mlir::ShapedType>(type);
    parts[kResultDTypes] += char(dtypeOfElement(tensor.getElementType()).value());
    parts[kResultRanks] += char(tensor.getRank());
  }
  llvm::append_range(parts, lowerToLlvm(module));
  mlir::registerBuiltinDialectTranslation(*module.op().getContext());
  mlir::registerLLVMDialectTranslation(*module.op().getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered = mlir::translateModuleToLLVMIR(module.op(), context);
  require(bool(lowered), "MLIR cannot lower every op of this module to LLVM");
  addCaller(*lowered);
  for (CompiledPart object : {kColdObject, kHotObject})
    parts[object] = compile(*lowered, host, object == kHotObject)->getBuffer();
  return parts;
}

/// Adds a result's sizes and strides as one part, and its elements as another.
void pack(const MemRef& view, DType dtype, Answer& answer) {
  Ints layout = view.shape;
  llvm::append_range(layout, view.strides);
  require(llvm::all_of(layout, [](int64_t number) { return number >= 0; }),
          "a result has a negative size");
  requireWithinLimits(toShape(view.shape));
  Size elements = Window{toShape(view.shape), toShape(view.strides)}.end();
  answer.emplace_back(reinterpret_cast<const char*>(layout.data()),
                      layout.size() * sizeof(int64_t));
  answer.emplace_back(reinterpret_cast<const char*>(view.data),
                      (elements * byteWidth(dtype)).example());
}

MemRef unpack(const std::string& layout, std::string& elements) {
  const auto* sizes = reinterpret_cast<const int64_t*>(layout.data());
  size_t rank = layout.size() / sizeof(int64_t) / 2;
  return {reinterpret_cast<std::byte*>(elements.data()),
          {sizes, sizes + rank},
          {sizes + rank, sizes + 2 * rank}};
}

}  // namespace

struct Function::Code {
  void call(std::span<const MemRef> arguments,
            const std::function<void(const MemRef&, DType)>& receive) const;

  std::unique_ptr<llvm::orc::LLJIT> linker;
  Entry* entry;
  std::vector<std::pair<DType, int64_t>> results;  // with their ranks
  std::vector<std::string> messages;
};

Function::Function(const std::string& text, bool isFromFile)
    : code_(std::make_unique<Code>()), isFromFile_(isFromFile) {
  llvm::orc::JITTargetMachineBuilder host = describeHost();
  auto work = [&] { return compileText(text, host); };
  Answer parts =
      isFromFile
          ? runIsolated({"compiling the module", "it is damaged, or MLIR cannot lower it",
                         mostSecondsToCompile(text.size()), mostMemoryToCompile(text.size())},
                        work)
          : work();
  for (auto [dtype, rank] : llvm::zip(parts[kResultDTypes], parts[kResultRanks]))
    code_->results.emplace_back(DType(dtype), rank);
  code_->messages.assign(parts.begin() + kMessages, parts.end());

  auto& linker = code_->linker =
      check(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(host).create());
  llvm::orc::SymbolMap symbols;
  auto provide = [&](const char* name, auto* function) {
    symbols[linker->mangleAndIntern(name)] = {llvm::orc::ExecutorAddr::fromPtr(function),
                                              llvm::JITSymbolFlags::Exported};
  };
  provide(kFailure, failRun);
  provide("_mlir_memref_to_llvm_alloc", allocate);
  provide("_mlir_memref_to_llvm_free", release);
  provide("rsqrtf", +[](float x) { return 1 / std::sqrt(x); });
  provide("rsqrt", +[](double x) { return 1 / std::sqrt(x); });
  provide("__extendhfsf2", __extendhfsf2);
  provide("__truncsfhf2", __truncsfhf2);
  provide("__truncdfhf2", __truncdfhf2);
  provide("__truncsfbf2", __truncsfbf2);
  provide("__truncdfbf2", __truncdfbf2);
  check(linker->getMainJITDylib().define(llvm::orc::absoluteSymbols(symbols)));
  for (CompiledPart object : {kColdObject, kHotObject})
    check(linker->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(parts[object])));
  code_->entry = check(linker->lookup("call")).toPtr<Entry>();
}

Function::~Function() = default;

void Function::call(std::span<const MemRef> arguments,
                    const std::function<void(const MemRef&, DType)>& receive) const {
  if (!isFromFile_) return code_->call(arguments, receive);
  Answer answer =
      runIsolated({"calling the module", "it is damaged, or these inputs do not suit it"}, [&] {
        Answer packed;
        code_->call(arguments, [&](const MemRef& view, DType dtype) { pack(view, dtype, packed); });
        return packed;
      });
  for (size_t i = 0; i < code_->results.size(); ++i)
    receive(unpack(answer.at(2 * i), answer.at(2 * i + 1)), code_->results[i].first);
}

void Function::Code::call(std::span<const MemRef> arguments,
                          const std::function<void(const MemRef&, DType)>& receive) const {
  // A descriptor is two pointers, an offset, the sizes and the strides. The results' come as one.
  constexpr int64_t kHeader = 3;
  std::vector<Ints> descriptors(!results.empty());
  for (auto [dtype, rank] : results)
    descriptors[0].resize(descriptors[0].size() + kHeader + 2 * rank);
  for (const MemRef& argument : arguments) {
    Ints& words =
        descriptors.emplace_back(Ints{intptr_t(argument.data), intptr_t(argument.data), 0});
    llvm::append_range(words, argument.shape);
    llvm::append_range(words, evaluate(contiguousStrides(toShape(argument.shape)), {}));
  }
  auto pointers = llvm::map_to_vector(descriptors, [](Ints& words) { return words.data(); });
  Run run;
  current = &run;
  if (!completes(entry, pointers.data()))
    throw Error(run.failure == kOutOfMemory ? "out of memory" : messages[run.failure]);
  const int64_t* words = pointers.empty() ? nullptr : pointers[0];
  for (auto [dtype, rank] : results) {
    const int64_t* sizes = words + kHeader;
    receive({std::bit_cast<std::byte*>(words[1]) + words[2] * byteWidth(dtype),
             {sizes, sizes + rank},
             {sizes + rank, sizes + 2 * rank}},
            dtype);
    words = sizes + 2 * rank;
  }
}

}  // namespace lazuli::upstream
