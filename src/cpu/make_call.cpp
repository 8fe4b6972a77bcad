#include <set>

#include "backend/counters.h"
#include "cpu/entry.h"
#include "cpu/jit.h"

namespace lazuli::cpu {
namespace {

runtime::KernelLaunch compiled(LoopNest nest) {
  runtime::KernelLaunch launch = extractArguments(nest);
  launch.function = compileKernel(nest);
  return launch;
}

runtime::Step stepOfGroup(const Entry& group, const std::set<int>& touched,
                          const std::vector<runtime::Slot>& slots) {
  if (!group.chainBatch) {
    std::vector<runtime::Matmul> matmuls;
    for (const Entry& member : group.members) matmuls.push_back(*member.matmul);
    return runtime::matmulStep(std::move(matmuls), {});
  }
  runtime::Chain chain{*group.chainBatch, {}, {touched.begin(), touched.end()}, {}, slots.size()};
  for (const Entry& member : group.members)
    if (member.matmul)
      chain.links.emplace_back(*member.matmul);
    else
      chain.links.emplace_back(compiled(*member.nest));
  for (int slot : group.innerSlots) chain.inner.emplace_back(slot, slots[slot].bytes);
  return runtime::chainStep(std::move(chain));
}

}  // namespace

runtime::Call makeCall(Entry entry, const std::vector<runtime::Slot>& slots) {
  if (entry.copiesOntoItself)
    return {[](runtime::Binding&) { return [](const runtime::Frame&) {}; }, std::move(entry.origin),
            0};
  if (entry.kernel && !entry.contraction) {
    count("PlannedKernels");
    return {entry.nest ? runtime::kernelStep(compiled(*entry.nest)) : std::move(entry.step),
            std::move(entry.origin), entry.kernel->traffic()};
  }
  count(entry.writes.empty() ? "PlannedChecks" : "PlannedLibraryCalls");
  std::set<int> touched(entry.reads.begin(), entry.reads.end());
  touched.insert(entry.writes.begin(), entry.writes.end());
  if (!entry.members.empty()) {
    entry.step = stepOfGroup(entry, touched, slots);
  } else if (entry.contraction) {
    std::optional<runtime::Epilogue> epilogue;
    if (entry.nest) {
      count("PlannedEpilogues");
      epilogue = {compiled(*entry.nest), entry.nest->loops.back().extent.example()};
    }
    entry.step = entry.contraction->makeStep(entry.contraction->result.slot, std::move(epilogue));
  }
  Size bytes = 0;
  for (int slot : touched) bytes += slots[slot].bytes;
  return {std::move(entry.step), std::move(entry.origin), bytes};
}

}  // namespace lazuli::cpu
