#include "runtime/run/bound_plan.h"

#include "runtime/core/arena.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

std::shared_ptr<const BoundStep> bindWithUndo(const Step& step, Binder binder) {
  Task task = bindIfEmpty(step.action, binder);
  if (!task)
    task = std::visit([&](const auto& action) { return bindStep(action, binder); }, step.action);
  Task undo = step.undo ? bindStep(*step.undo, binder) : nullptr;
  return std::make_shared<BoundStep>(std::move(task), std::move(undo), std::move(binder.cost),
                                     binder.scratchBytes, binder.threads, binder.busyThreads,
                                     std::move(binder.packings), std::move(binder.sizesRead));
}

bool stillServes(const BoundStep& step, std::span<const int64_t> symbols) {
  return std::ranges::all_of(step.sizesRead, [&](const auto& read) {
    return read.first.evaluate(symbols) == read.second;
  });
}

void layOutArena(BoundPlan& bound, const Plan& plan, std::span<const int64_t> symbols) {
  std::vector<Lifetime> lifetimes;
  std::vector<int> placed;
  for (int i = 0; i < std::ssize(plan.slots); ++i) {
    const Slot& slot = plan.slots[i];
    if (slot.first >= 0) {
      bound.firstUses[slot.first].push_back(i);
      bound.lastUses[slot.last].push_back(i);
    }
    if (slot.kind != Slot::Temporary || slot.reuses >= 0) continue;
    lifetimes.push_back({size_t(slot.bytes.evaluate(symbols)), slot.first, slot.last});
    placed.push_back(i);
  }
  ArenaLayout layout = packArena(lifetimes);
  for (size_t i = 0; i < placed.size(); ++i) bound.offsets[placed[i]] = layout.offsets[i];
  bound.scratchOffset = bound.arenaBytes = layout.bytes;
  for (const auto& step : bound.steps)
    bound.arenaBytes = std::max(bound.arenaBytes, layout.bytes + step->scratchBytes);
}

int64_t bytesSavedByWaiting(const BoundPlan& bound, const Plan& plan,
                            std::span<const int64_t> symbols) {
  auto ownBytes = [&](int number, Slot::Kind kind) {
    const Slot& slot = plan.slots[number];
    return slot.reuses < 0 && slot.kind == kind ? slot.bytes.evaluate(symbols) : 0;
  };
  int64_t results = 0, temporaries = 0, peak = 0;
  for (size_t step = 0; step < bound.steps.size(); ++step) {
    for (int slot : bound.firstUses[step]) {
      results += ownBytes(slot, Slot::Output);
      temporaries += ownBytes(slot, Slot::Temporary);
    }
    peak = std::max(peak, results + temporaries + int64_t(bound.steps[step]->scratchBytes));
    for (int slot : bound.lastUses[step]) temporaries -= ownBytes(slot, Slot::Temporary);
  }
  return std::min(results, results + int64_t(bound.arenaBytes) - peak);
}

}  // namespace

BoundPlan::BoundPlan(const Plan& plan, const KernelTable& kernels, const Machine& machine,
                     std::span<const int64_t> symbols, bool areWeightsBorrowed,
                     const BoundPlan* earlier)
    : machine(machine),
      areWeightsBorrowed(areWeightsBorrowed),
      offsets(plan.slots.size()),
      firstUses(plan.steps.size()),
      lastUses(plan.steps.size()) {
  require(machine.isa == plan.isa, "a plan for {} cannot run with {}",
          kInstructionSetNames[int(plan.isa)], kInstructionSetNames[int(machine.isa)]);
  for (const Guard& guard : plan.guards)
    if (!guard.holds(symbols)) fail("the plan needs {}", toString(guard));
  for (int i = 0; i < std::ssize(plan.slots); ++i)
    if (plan.slots[i].kind == Slot::Prepared) packings[i] = nullptr;

  bool isAlike =
      earlier && earlier->machine == machine && earlier->areWeightsBorrowed == areWeightsBorrowed;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (isAlike && stillServes(*earlier->steps[i], symbols))
      steps.push_back(earlier->steps[i]);
    else
      steps.push_back(
          bindWithUndo(plan.steps[i], {plan, kernels, machine, symbols, areWeightsBorrowed}));
    for (const auto& [slot, packing] : steps.back()->packings) packings[slot] = &packing;
  }
  layOutArena(*this, plan, symbols);
  savedByWaiting = bytesSavedByWaiting(*this, plan, symbols);
}

std::string toString(const BoundPlan& bound) {
  std::string text = std::format("bound for {} threads, with an arena of {} bytes\n",
                                 bound.machine.threads, bound.arenaBytes);
  for (size_t i = 0; i < bound.steps.size(); ++i) {
    const BoundStep& step = *bound.steps[i];
    text += std::format("step {}: {} threads", i, step.threads);
    if (!step.cost.detail.empty()) text += ", " + step.cost.detail;
    for (const auto& [slot, packing] : step.packings)
      text += std::format(", packs %{} into {} bytes", slot, packing.bytes);
    text += '\n';
  }
  return text;
}

}  // namespace lazuli::runtime
