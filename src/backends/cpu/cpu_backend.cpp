#include "backends/cpu/cpu_backend.h"

#include <bit>

#include "backends/cpu/background.h"
#include "backends/cpu/jit/jit.h"
#include "backends/cpu/overlap_advisor.h"
#include "backends/cpu/plan/planner.h"
#include "backends/early_return.h"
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

/// When a result is ready.
struct Readiness {
  size_t steps = 0;               ///< After so many, its run does not touch it again.
  bool isLate = false;            ///< Whoever reads it waits for most of the run.
  std::shared_ptr<Progress> run;  ///< Null unless that was in the background.
};

struct CpuBuffer : Buffer {
  CpuBuffer(std::shared_ptr<HostBuffer> memory, const BackendOptions& options,
            Readiness readiness = {})
      : memory(std::move(memory)), threads(options.threads), readiness(std::move(readiness)) {}

  size_t size() const override { return memory->size(); }
  void read(size_t offset, std::span<std::byte> destination) const override {
    runtime::copyBytes(runtime::hostMachine(threads()), hostAddress() + offset, destination);
  }
  std::byte* hostAddress() const override {
    if (readiness.isLate) OverlapAdvisor::noteNeed();
    waitUntilReady();
    return memory->bytes().get();
  }
  void waitUntilReady() const {
    if (readiness.run) readiness.run->waitForSteps(readiness.steps);
  }

  std::shared_ptr<HostBuffer> memory;
  int (*threads)();
  Readiness readiness;
};

/// All that one run reads.
struct Call {
  explicit Call(std::span<const Argument> arguments) : scalars(arguments.size()) {
    for (auto [argument, scalar] : llvm::zip(arguments, scalars)) {
      if (const auto* buffer = std::get_if<BufferPtr>(&argument)) {
        const auto& own = static_cast<const CpuBuffer&>(**buffer);
        own.waitUntilReady();
        inputs.push_back({own.memory});
      } else {
        const auto* real = std::get_if<double>(&argument);
        scalar = real ? std::bit_cast<int64_t>(*real) : std::get<int64_t>(argument);
        inputs.push_back({nullptr, reinterpret_cast<std::byte*>(&scalar)});
      }
    }
  }

  std::vector<int64_t> scalars;
  std::vector<runtime::Input> inputs;
};

/// Counting may wait for Python, which may wait for the background. So that only adds up here.
std::atomic<int> uncountedPackings = 0, uncountedDeclines = 0;

void addUp(const runtime::Statistics& statistics) {
  if (statistics.packed) uncountedPackings += statistics.packed;
  if (statistics.winogradDeclined) uncountedDeclines += statistics.winogradDeclined;
}

void countStatistics() {
  if (uncountedPackings) count("PreparedWeights", uncountedPackings.exchange(0));
  if (uncountedDeclines) count("WinogradDeclined", uncountedDeclines.exchange(0));
}

class CpuExecutable : public Executable {
 public:
  CpuExecutable(PlannedFunction planned, std::span<const ArgumentRole> roles,
                const BackendOptions& options)
      : plan_(std::move(planned.plan), compileKernels(planned.kernels)),
        options_(options),
        readiness_(plan_.plan().outputCount) {
    const runtime::Plan& plan = plan_.plan();
    for (const runtime::Slot& slot : plan.slots) {
      if (slot.kind != runtime::Slot::Output) continue;
      // Reading one that grows puts it in order, which other steps must not see.
      const size_t steps = slot.growth ? SIZE_MAX : slot.last + 1;
      readiness_[slot.index] = {steps, steps > plan.steps.size() / 2};
    }
    // In the background nothing could interrupt a loop.
    auto isControl = [](const runtime::Step& step) {
      return std::holds_alternative<runtime::Control>(step.action);
    };
    mayOverlap_ = std::ranges::all_of(roles, &ArgumentRole::resident) &&
                  std::ranges::none_of(plan.steps, isControl);
  }
  ~CpuExecutable() override { waitForBackground(); }
  CpuExecutable(const CpuExecutable&) = delete;
  CpuExecutable& operator=(const CpuExecutable&) = delete;

  std::vector<BufferPtr> run(int /*device*/, std::span<const Argument> arguments,
                             std::span<const int64_t> symbols) override {
    OverlapAdvisor::noteNeed();
    RunPermit permit;
    const runtime::Machine machine = runtime::hostMachine(options_.threads());
    const bool isAdvised = mayOverlap_ && OverlapAdvisor::hasSpareCore(machine.threads);
    std::shared_ptr<Progress> progress;
    if (mayOverlap_ && !timeline::isRecording() &&
        (EarlyReturn::isWanted() || (isAdvised && advisor_.advisesOverlap())))
      progress = startInBackground(permit, arguments, symbols, machine);
    runtime::Outputs outputs =
        progress ? progress->takeResults()
                 : perform(Call(arguments), symbols, machine, options_.poll, nullptr);
    countStatistics();
    if (isAdvised) advisor_.noteReturn();

    std::vector<BufferPtr> results;
    for (auto [output, readiness] : llvm::zip(outputs, readiness_))
      results.push_back(std::make_shared<CpuBuffer>(
          std::move(output), options_, Readiness{readiness.steps, readiness.isLate, progress}));
    return results;
  }

 private:
  runtime::Outputs perform(const Call& call, std::span<const int64_t> symbols,
                           const runtime::Machine& machine, void (*poll)(),
                           runtime::RunWatcher* watcher) const {
    const int64_t begin = timeline::now();
    runtime::Statistics statistics;
    runtime::Outputs outputs =
        plan_.run(call.inputs, {machine, symbols, statistics, poll, !watcher, watcher});
    addUp(statistics);
    advisor_.noteDuration(timeline::now() - begin);
    return outputs;
  }

  /// Null if it cannot.
  std::shared_ptr<Progress> startInBackground(RunPermit& permit,
                                              std::span<const Argument> arguments,
                                              std::span<const int64_t> symbols,
                                              const runtime::Machine& machine) const {
    if (options_.poll) options_.poll();
    auto progress = std::make_shared<Progress>(EarlyReturn::isWanted());
    std::function<void()> job = [this, progress, machine, call = std::make_shared<Call>(arguments),
                                 symbols = Ints(symbols.begin(), symbols.end())] {
      try {
        progress->finish(perform(*call, symbols, machine, nullptr, progress.get()), nullptr);
      } catch (...) {
        progress->finish({}, std::current_exception());
      }
    };
    if (!permit.startInBackground(job)) return nullptr;
    count("RunInBackground");
    return progress;
  }

  const runtime::LoadedPlan plan_;
  const BackendOptions options_;
  std::vector<Readiness> readiness_;  // by result
  bool mayOverlap_;
  OverlapAdvisor advisor_;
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

  void synchronize() override {
    OverlapAdvisor::noteNeed();
    waitForBackground();
    countStatistics();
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
    return std::make_unique<CpuExecutable>(std::move(planned), roles, options_);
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
