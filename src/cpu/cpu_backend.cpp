#include "cpu/cpu_backend.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <bit>

#include "backend/counters.h"
#include "backend/prim_program.h"
#include "cpu/planner.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace lazuli::cpu {
namespace {

struct CpuBuffer : Buffer {
  explicit CpuBuffer(std::shared_ptr<runtime::Buffer> memory) : memory(std::move(memory)) {}

  size_t size() const override { return memory->size(); }

  void read(size_t offset, std::span<std::byte> destination) const override {
    runtime::copyBytes(memory->data() + offset, destination);
  }

  std::byte* hostAddress() const override { return memory->data(); }

  std::shared_ptr<runtime::Buffer> memory;
};

class CpuExecutable : public Executable {
 public:
  explicit CpuExecutable(runtime::Program program) : program_(std::move(program)) {}

  std::vector<BufferPtr> run(int /*device*/, std::span<const Argument> arguments,
                             std::span<const int64_t> symbols) override {
    std::vector<runtime::Input> inputs;
    std::vector<int64_t> scalars(arguments.size());
    for (auto [argument, scalar] : llvm::zip(arguments, scalars)) {
      if (const auto* buffer = std::get_if<BufferPtr>(&argument)) {
        inputs.push_back({static_cast<const CpuBuffer&>(**buffer).memory});
      } else {
        const auto* real = std::get_if<double>(&argument);
        scalar = real ? std::bit_cast<int64_t>(*real) : std::get<int64_t>(argument);
        inputs.push_back({nullptr, reinterpret_cast<std::byte*>(&scalar)});
      }
    }
    runtime::Statistics statistics;
    std::vector<BufferPtr> results;
    for (auto& output : program_.run(inputs, symbols, statistics))
      results.push_back(std::make_shared<CpuBuffer>(std::move(output)));
    if (statistics.packed) count("PreparedWeights", statistics.packed);
    if (statistics.winogradDeclined) count("WinogradDeclined", statistics.winogradDeclined);
    return results;
  }

 private:
  runtime::Program program_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(bool optimize) : optimize_(optimize) {}

  bool acceptsSymbolicSizes() const override { return true; }

  BufferPtr upload(int /*device*/, std::span<const std::byte> source) override {
    auto memory = std::make_shared<runtime::Buffer>(source.size());
    std::ranges::copy(source, memory->data());
    return std::make_shared<CpuBuffer>(std::move(memory));
  }

  BufferPtr borrow(int /*device*/, std::span<std::byte> memory,
                   const std::shared_ptr<const void>& owner) override {
    return std::make_shared<CpuBuffer>(std::make_shared<runtime::Buffer>(memory, owner));
  }

  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    auto* prim = dynamic_cast<PrimProgram*>(&program);
    require(prim, "Lazuli's CPU backend takes only programs in the target prim");
    Module& module = prim->module;
    auto function = module.function();
    mlir::Builder builder(function);
    llvm::SmallVector<mlir::DictionaryAttr> attributes(function.getNumArguments(),
                                                       builder.getDictionaryAttr({}));
    for (auto [attribute, role] : llvm::zip(attributes, roles))
      if (role.stable)
        attribute = builder.getDictionaryAttr(
            builder.getNamedAttr(passes::kStableAttribute, builder.getUnitAttr()));
    function.setAllArgAttrs(attributes);
    module.transform([&](mlir::OpPassManager& pipeline) {
      pipeline.addPass(passes::create(passes::kExpandContractions));
    });
    return std::make_unique<CpuExecutable>(plan(function, roles, optimize_));
  }

 private:
  bool optimize_;
};

}  // namespace

std::unique_ptr<Backend> createBackend(bool optimize) {
  return std::make_unique<CpuBackend>(optimize);
}

bool noticesWrites(const Backend& backend) {
  return dynamic_cast<const CpuBackend*>(&backend) != nullptr;
}

}  // namespace lazuli::cpu
