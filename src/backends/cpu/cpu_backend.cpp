#include "backends/cpu/cpu_backend.h"

#include <bit>

#include "backends/cpu/jit/jit.h"
#include "backends/cpu/plan/planner.h"
#include "backends/prim_program.h"
#include "observe/counters.h"
#include "observe/dump.h"
#include "runtime/openmp/forks.h"
#include "runtime/platform/host.h"
#include "runtime/run/loaded_plan.h"

namespace lazuli::cpu {
namespace {

using runtime::HostBuffer;

/// On loading, since PyTorch may start the workers before our first run.
[[gnu::constructor]] void prepareForForks() { runtime::dismissWorkersBeforeForks(); }

struct CpuBuffer : Buffer {
  CpuBuffer(std::shared_ptr<HostBuffer> memory, const BackendOptions& options)
      : memory(std::move(memory)), threads(options.threads) {}

  size_t size() const override { return memory->size(); }
  void read(size_t offset, std::span<std::byte> destination) const override {
    runtime::copyBytes(runtime::hostMachine(threads()), memory->bytes().get() + offset,
                       destination);
  }
  std::byte* hostAddress() const override { return memory->bytes().get(); }

  std::shared_ptr<HostBuffer> memory;
  int (*threads)();
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(PlannedFunction planned, const BackendOptions& options)
      : plan_(std::move(planned.plan), compileKernels(planned.kernels)), options_(options) {}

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
    runtime::RunContext context{runtime::hostMachine(options_.threads()), symbols, statistics,
                                options_.poll};
    std::vector<BufferPtr> results;
    for (auto& output : plan_.run(inputs, context))
      results.push_back(std::make_shared<CpuBuffer>(std::move(output), options_));
    if (statistics.packed) count("PreparedWeights", statistics.packed);
    if (statistics.winogradDeclined) count("WinogradDeclined", statistics.winogradDeclined);
    return results;
  }

 private:
  const runtime::LoadedPlan plan_;
  const BackendOptions options_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options) : options_(options) {}

  bool acceptsSymbolicSizes() const override { return true; }

  BufferPtr upload(int /*device*/, std::span<const std::byte> source) override {
    auto memory = std::make_shared<HostBuffer>(source.size());
    std::ranges::copy(source, memory->bytes().get());
    return std::make_shared<CpuBuffer>(std::move(memory), options_);
  }

  BufferPtr borrow(int /*device*/, std::span<std::byte> memory,
                   const std::shared_ptr<const void>& owner) override {
    return std::make_shared<CpuBuffer>(std::make_shared<HostBuffer>(memory, owner), options_);
  }

  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    auto* prim = dynamic_cast<PrimProgram*>(&program);
    require(prim, "Lazuli's CPU backend takes only programs in the target prim");
    PlanOptions planning{runtime::hostInstructionSet(), options_.optimize,
                         !isSwitchedOn("LAZULI_EXACT")};
    prim->module.transform(
        [&](mlir::OpPassManager& pipeline) { addPassesBeforePlanning(pipeline, planning); });
    PlannedFunction planned = plan(prim->module.function(), roles, planning);
    if (isDumped("plan")) dump("plan", toString(planned));
    return std::make_unique<CpuExecutable>(std::move(planned), options_);
  }

 private:
  const BackendOptions options_;
};

}  // namespace

std::unique_ptr<Backend> createBackend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

bool noticesWrites(const Backend& backend) {
  return dynamic_cast<const CpuBackend*>(&backend) != nullptr;
}

}  // namespace lazuli::cpu
