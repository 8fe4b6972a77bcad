#include "backends/cpu/plan/schedule.h"

#include <algorithm>
#include <utility>

namespace lazuli::cpu {

using runtime::Slot;

int Schedule::addSlot(Slot slot) {
  plan_.slots.push_back(slot);
  writer_.emplace_back();
  lastReader_.emplace_back();
  return int(plan_.slots.size()) - 1;
}

int Schedule::addPreparation(runtime::Preparation preparation, Size bytes) {
  plan_.preparations.push_back(std::move(preparation));
  return addSlot({Slot::Prepared, bytes, int(plan_.preparations.size()) - 1});
}

int Schedule::addSubplan(runtime::Plan subplan) {
  plan_.subplans.push_back(std::move(subplan));
  return int(plan_.subplans.size()) - 1;
}

void Schedule::addKernel(Kernel kernel, bool fusable) {
  if (kernel.count(false).same(0)) return;
  kernel.collapseLoops();
  Entry entry;
  entry.setKernel(std::move(kernel));
  entry.fusable = fusable && optimize_;
  // Its producers, from the latest, and then kernels that read the same tensors.
  std::vector<Entries::iterator> hosts;
  for (int slot : entry.reads)
    if (writer_[slot]) hosts.push_back(*writer_[slot]);
  std::ranges::sort(hosts, std::greater(), [](auto host) { return host->position; });
  Size elements = entry.kernel->count(false) * entry.kernel->count(true);
  for (const Node& node : entry.kernel->nodes)
    if (node.kind == Node::Load && lastReader_[node.slot] &&
        slot(node.slot).bytes.same(elements * byteWidth(node.dtype)))
      hosts.push_back(*lastReader_[node.slot]);
  for (auto host : hosts)
    if (entry.fusable && host->fusable && joinInto(host, entry)) return;
  append(std::move(entry));
}

bool Schedule::joinInto(Entries::iterator host, const Entry& entry) {
  // A host that nothing waits for can move to the end. Otherwise all inputs must be ready for it.
  auto isLate = [&](int slot) {
    return writer_[slot] && (*writer_[slot])->position > host->position;
  };
  if (host->consumed && std::ranges::any_of(entry.reads, isLate)) return false;
  std::optional<Kernel> fused = fuse(*host->kernel, *entry.kernel);
  if (!fused) return false;
  host->kernel = std::move(fused);
  host->addName(provenance_.name);
  if (!host->consumed) {
    entries_.splice(entries_.end(), entries_, host);
    host->position = positions_++;
  }
  connect(host, entry);
  return true;
}

void Schedule::addAction(runtime::Action action, std::vector<int> reads, std::vector<int> writes) {
  append({.action = std::move(action), .reads = std::move(reads), .writes = std::move(writes)});
}

void Schedule::addMatmul(const runtime::Matmul& matmul) {
  const runtime::View& result = matmul.result;
  Entry entry{.action = runtime::MatmulGroup{{matmul}},
              .reads = {matmul.lhs.slot, matmul.rhs.slot, matmul.bias.value_or(matmul.rhs).slot},
              .writes = {result.slot}};
  if (!optimize_)
    entry.action = runtime::ReferenceContraction{matmul};
  else if (result.shape.size() == 2)
    entry.contraction = {result.slot, result.shape[0], result.shape[1]};
  append(std::move(entry));
}

void Schedule::addConvolution(runtime::Convolution conv) {
  if (optimize_) conv = runtime::inTwoDimensions(std::move(conv));
  conv.method = runtime::chooseMethod(conv, plan_.isa);
  runtime::View result = conv.result();
  Entry entry{.action = conv, .writes = {result.slot}};
  for (int slot :
       {conv.input.slot, conv.filter.slot, conv.output.slot, conv.bias.value_or(result).slot})
    if (slot != result.slot) entry.reads.push_back(slot);
  Size channels = std::exchange(result.shape[1], 1);
  if (!optimize_)
    entry.action = runtime::ReferenceContraction{conv};
  else if (conv.takesEpilogue())
    entry.contraction = {result.slot, numel(result.shape), channels};
  append(std::move(entry));
}

void Schedule::addQuantized(const runtime::QuantizedContraction& step) {
  Entry entry{
      .action = step, .reads = {step.input.slot, step.weight.slot}, .writes = {step.result.slot}};
  for (const auto& parameter : {step.inputZero, step.weightZero, step.weightScale})
    if (parameter) entry.reads.push_back(parameter->slot);
  Shape pixels = step.result.shape;
  Size channels = std::exchange(pixels[1], 1);
  entry.contraction = {step.result.slot, numel(pixels), channels};
  if (numel(pixels).same(1))
    entry.contraction->widestEpilogue = runtime::Epilogue::kWidestForOneRow;
  append(std::move(entry));
}

void Schedule::append(Entry entry) {
  entry.provenance = provenance_;
  auto added = entries_.insert(entries_.end(), {std::move(entry), false, positions_++});
  connect(added, *added);
}

void Schedule::connect(Entries::iterator entry, const Entry& added) {
  for (int slot : added.reads) {
    if (writer_[slot] && *writer_[slot] != entry) (*writer_[slot])->consumed = true;
    lastReader_[slot] = entry;
  }
  for (int slot : added.writes) writer_[slot] = entry;
}

std::vector<Entry> Schedule::takeLiveEntries() {
  std::vector<bool> read(plan_.slots.size());
  auto isRead = [&](int number) { return read[number] || slot(number).kind == Slot::Output; };
  std::vector<Entry> live;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (entry->kernel) entry->setKernel(assignPasses(*entry->kernel, isRead));
    if (entry->kernel && entry->writes.empty()) continue;
    for (int number : entry->reads) read[number] = true;
    live.push_back(std::move(*entry));
  }
  std::ranges::reverse(live);
  return live;
}

std::vector<Entry> Schedule::nested(std::vector<Entry> entries) {
  std::ranges::reverse(entries);
  std::vector<Entry> result;
  while (!entries.empty()) {
    Entry& entry = result.emplace_back(std::move(entries.back()));
    entries.pop_back();
    if (!entry.kernel) continue;
    if (optimize_ && !entry.contraction && (entry.action = asTransposingCopy(*entry.kernel)))
      continue;
    auto [nest, combiners] = buildNest(
        *entry.kernel, plan_.isa, [&](Size bytes) { return addSlot({Slot::Temporary, bytes}); });
    if (!combiners.empty()) entry.setKernel(nest);
    entry.nest = std::move(nest);
    for (const Kernel& combiner : combiners) {
      entries.push_back({.provenance = entry.provenance});
      entries.back().setKernel(assignPasses(combiner, [](int) { return true; }));
    }
  }
  return result;
}

runtime::Plan Schedule::finish(const std::vector<int>& donors, KernelList& kernels) && {
  std::vector<Entry> entries = takeLiveEntries();
  attachEpilogues(entries, plan_.slots, donors);
  if (optimize_) entries = updateInPlace(std::move(entries), plan_.slots, donors);
  entries = nested(std::move(entries));
  if (optimize_) entries = groupEntries(std::move(entries), plan_.slots);
  assignMemory(entries, plan_.slots, donors, optimize_);
  for (Entry& entry : entries)
    plan_.steps.push_back(makeStep(std::move(entry), plan_.slots, kernels));
  plan_.outputCount = int(donors.size());
  return std::move(plan_);
}

}  // namespace lazuli::cpu
