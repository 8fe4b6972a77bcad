#include <set>

#include "backends/cpu/plan/entry.h"
#include "observe/counters.h"

namespace lazuli::cpu {
namespace {

void giveEpilogue(Entry& entry, KernelList& kernels) {
  count("PlannedEpilogues");
  runtime::Epilogue epilogue{kernels.add(*entry.nest), entry.nest->loops.back().extent.example(),
                             entry.scratchStride};
  if (auto* conv = std::get_if<runtime::Convolution>(&*entry.action)) {
    conv->result().slot = entry.contraction->slot;
    conv->epilogue = epilogue;
    return;
  }
  if (auto* quantized = std::get_if<runtime::QuantizedContraction>(&*entry.action)) {
    quantized->result.slot = entry.contraction->slot;
    quantized->epilogue = epilogue;
    return;
  }
  auto& group = std::get<runtime::MatmulGroup>(*entry.action);
  group.matmuls[0].result.slot = entry.contraction->slot;
  group.epilogue = epilogue;
}

runtime::Action actionOfGroup(Entry& group, const std::set<int>& touched,
                              const std::vector<runtime::Slot>& slots, KernelList& kernels) {
  if (!group.chainBatch) {
    runtime::MatmulGroup independent;
    for (const Entry& member : group.members) independent.matmuls.push_back(*member.matmul());
    return independent;
  }
  runtime::Chain chain{*group.chainBatch, {}, {touched.begin(), touched.end()}};
  for (Entry& member : group.members) {
    if (member.convolution() && member.nest) giveEpilogue(member, kernels);
    if (member.convolution())
      chain.links.emplace_back(*member.convolution());
    else if (member.matmul())
      chain.links.emplace_back(*member.matmul());
    else
      chain.links.emplace_back(kernels.add(*member.nest));
  }
  for (int slot : group.innerSlots) chain.inner.emplace_back(slot, slots[slot].bytes);
  return chain;
}

runtime::Step stepOfKernel(Entry entry, KernelList& kernels) {
  count("PlannedKernels");
  runtime::Step step{entry.nest ? kernels.add(*entry.nest) : std::move(*entry.action),
                     std::move(entry.provenance), entry.kernel->traffic()};
  if (entry.undo) step.undo = kernels.add(buildNest(*entry.undo, kernels.isa, nullptr).nest);
  return step;
}

}  // namespace

runtime::Step makeStep(Entry entry, const std::vector<runtime::Slot>& slots, KernelList& kernels) {
  if (entry.action && std::holds_alternative<runtime::InPlace>(*entry.action))
    return {*entry.action, std::move(entry.provenance), 0};
  if (entry.kernel && !entry.contraction) return stepOfKernel(std::move(entry), kernels);
  count(entry.writes.empty() ? "PlannedChecks" : "PlannedLibraryCalls");
  std::set<int> touched(entry.reads.begin(), entry.reads.end());
  touched.insert(entry.writes.begin(), entry.writes.end());
  if (!entry.members.empty()) entry.action = actionOfGroup(entry, touched, slots, kernels);
  if (entry.nest) giveEpilogue(entry, kernels);
  Size bytes = 0;
  for (int slot : touched) bytes += slots[slot].bytes;
  return {std::move(*entry.action), std::move(entry.provenance), bytes};
}

}  // namespace lazuli::cpu
