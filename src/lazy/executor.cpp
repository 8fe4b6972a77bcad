#include "lazy/executor.h"

#include <ranges>

#include "backends/serial_backend.h"
#include "lazy/device.h"
#include "lazy/pending_graph.h"
#include "lazy/recovery.h"
#include "observe/counters.h"
#include "support/switches.h"

namespace lazuli::lazy {
namespace {

constexpr int64_t kMostPendingOps = 1 << 15;
constexpr size_t kMostUploadedBytes = size_t(1) << 30;
struct CutKind {
  const char *counter, *cause;
};
constexpr CutKind kCuts[] = {{"CutAtStep", "the end of a step"},
                             {"CutAtHostRead", "a value is read"},
                             {"CutAtDataDependentSize", "a size depends on the data"},
                             {"CutAtFallback", "a fallback"},
                             {"CutAtReinterpretation", "a storage changes its dtype or size"},
                             {"CutAtLength", "the graph grew too long; call mark_step"},
                             {"CutAtCollective", "a collective"},
                             {"CutAtOtherThread", "another thread needs a value"},
                             {"CutAtCapture", "a captured function begins or ends"}};

/// A device that has work pending. Those with checks come first, since what has run stays.
std::optional<int> busyDevice(const PendingWork& work) {
  if (!work.checks.empty()) return work.checks[0].ordinal;
  for (const auto& [id, storage] : work.changed)
    if (!storage->contents().isSettled()) return storage->ordinal;
  return {};
}

int64_t resultBytes(const OpNode* op) {
  int64_t bytes = 0;
  for (const ltc::Shape& shape : op->shapes())
    bytes += int64_t(shape.numel() * c10::elementSize(shape.scalar_type()));
  return bytes;
}

/// Memory runs out for a whole graph. Blaming its largest result spares the work before that,
/// unless the rest does not fit either.
const OpNode* culprit(const std::exception& error, const std::vector<const OpNode*>& ops,
                      bool& hasLackedMemory) {
  if (const auto* check = dynamic_cast<const CheckError*>(&error))
    return check->origin >= 0 && check->origin < std::ssize(ops) ? ops[check->origin] : nullptr;
  bool lacksMemory = std::string_view(error.what()).starts_with("out of memory");
  if (!lacksMemory || ops.empty() || std::exchange(hasLackedMemory, true)) return nullptr;
  return *std::ranges::max_element(ops, {}, resultBytes);
}

/// Notes the failure of a graph of `ops`, and takes back what it calls for.
void recover(const std::exception& error, const OpNode* failed,
             const std::vector<const OpNode*>& ops, int ordinal) {
  const auto* check = dynamic_cast<const CheckError*>(&error);
  auto failure = std::make_shared<Failure>(error.what(), check && check->aboutIndex);
  if (SourceLine at = check && failed ? failed->call().source.caller : SourceLine(); at.file)
    failure->message = std::format("{}:{}: {}", at.file, at.line, failure->message);
  PendingWork::current().failures.try_emplace(failed ? failed->sequence : OpNode::created, failure);
  if (failed)
    rollBackTo(*failed, ops, failure);
  else
    rollBackDevice(ordinal, ops, failure);
}

/// Leaves its failures with the work. After an `Interruption` the work is still pending.
void runWork(PendingWork& work, Cut cause) {
  waitUntil([&] { return !work.isRunning; });
  Running running(work);
  work.uploadedBytes = 0;
  if (work.failures.empty()) work.earliestFailure = PendingWork::kNever;
  // Before the graph, whose failure would cost the tensors their values.
  if (busyDevice(work)) requireValidSwitches();
  bool hasLackedMemory = false;
  // What survives a failure is run at once, so that no second failure waits for the next step.
  while (std::optional<int> ordinal = busyDevice(work)) {
    count(kCuts[int(cause)].counter);
    logEvent({"cut", kCuts[int(cause)].cause, currentOrigin().site});
    PendingGraph graph(*ordinal);
    try {
      graph.run();
    } catch (const Interruption&) {
      throw;
    } catch (const std::exception& error) {
      recover(error, culprit(error, graph.ops(), hasLackedMemory), graph.ops(), *ordinal);
    }
  }
  leaveStep();
  for (const auto& storage : work.changedStorages()) storage->forgetHistory();
  work.endLease();
}

/// Those that the work's thread must hear of, as one. The first in the program decides the type.
std::optional<Failure> takeFailures(PendingWork& work) {
  std::optional<Failure> all;
  for (const auto& [place, failure] : std::exchange(work.failures, {})) {
    if (failure->isRaised && !failure->tookBackWrites) continue;
    if (all)
      all->message += "\n" + failure->message;
    else
      all = *failure;
    failure->isRaised |= !work.isAbandoned;
  }
  return all;
}

void raiseOwnFailures() {
  if (std::optional<Failure> failure = takeFailures(PendingWork::current())) failure->raise();
}

/// A check must not vanish with its thread, though nobody is left to catch its error.
void finishAbandonedWork() {
  for (const auto& work : PendingWork::all()) {
    if (!work->isAbandoned || work->isRunning) continue;
    if (!work->checks.empty()) runWork(*work, Cut::OtherThread);
    if (std::optional<Failure> failure = takeFailures(*work))
      runUnlocked(
          [&] { TORCH_WARN("the work of a thread that has ended failed: ", failure->message); });
  }
}

}  // namespace

void runPending(Cut cause) {
  auto lock = graphLock();
  requireOutsideBackend();
  finishAbandonedWork();
  runWork(PendingWork::current(), cause);
  raiseOwnFailures();
}

void claim(c10::ArrayRef<at::Tensor> tensors) {
  requireOutsideBackend();
  PendingWork& own = PendingWork::current();
  auto findForeign = [&]() -> std::shared_ptr<PendingWork> {
    for (const at::Tensor& tensor : tensors)
      if (const auto& owner = Storage::of(tensor).owner(); owner && owner.get() != &own)
        return owner;
    return nullptr;
  };
  while (true) {
    if (own.isRunning) waitUntil([&] { return !own.isRunning; });
    if (!own.failures.empty()) raiseOwnFailures();
    std::shared_ptr<PendingWork> foreign = findForeign();
    if (!foreign) return;
    if (foreign->isRunning)
      waitUntil([&] { return !foreign->isRunning || findForeign() != foreign; });
    else
      runWork(*foreign, Cut::OtherThread);
  }
}

void settle(const at::Tensor& tensor, Cut cause) {
  const PendingWork& own = PendingWork::current();
  auto hasOnlyChecksPending = [&] { return !own.checks.empty() && own.changed.empty(); };
  for (claim(tensor); Storage::of(tensor).owner() || hasOnlyChecksPending(); claim(tensor))
    runPending(cause);
}

void beginOptimizerStep(int64_t parameters, bool runsChecks) {
  constexpr int64_t kMostOpsForParameter = 32;
  auto lock = graphLock();
  claim({});
  const PendingWork& own = PendingWork::current();
  leaveStep();
  // The optimizer could not undo its step after an error from the middle of that, which is where
  // another thread may need a weight.
  if (!own.checks.empty() && (runsChecks || PendingWork::all().size() > 1)) runPending(Cut::Step);
  if (own.ops + parameters * kMostOpsForParameter > kMostPendingOps) runPending(Cut::Length);
  enterStep();
}

void cutIfLong() {
  const PendingWork& own = PendingWork::current();
  if (own.ops > kMostPendingOps || own.uploadedBytes > kMostUploadedBytes) runPending(Cut::Length);
}

void selectEngine(GraphCache& next) {
  auto lock = graphLock();
  if (engine()) {
    runPending(Cut::Step);
    for (const auto& work : PendingWork::all()) runWork(*work, Cut::Step);
  }
  currentEngine = &next;
  if (currentOrdinal >= next.deviceCount()) currentOrdinal = 0;
}

}  // namespace lazuli::lazy
