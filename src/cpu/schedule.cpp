#include "cpu/schedule.h"

#include <algorithm>

#include "backend/counters.h"
#include "cpu/fusion.h"
#include "cpu/jit.h"

namespace lazuli::cpu {
namespace {

using runtime::Slot;

/// Whether `store` can go over `slot`: each element is read only in the iteration that overwrites
/// it, and in no later pass.
bool overwritesSafely(const LoopNest& nest, const Store& store, int slot) {
  if (store.indirect >= 0 || (nest.isInner(store) && store.pass != nest.passes - 1)) return false;
  int width = byteWidth(nest.nodes[store.value].dtype);
  return std::ranges::all_of(nest.nodes, [&](const Node& node) {
    return node.slot != slot ||
           (node.inputs.empty() && node.at.same(store.at) && byteWidth(node.dtype) == width);
  });
}

}  // namespace

int Schedule::addSlot(Slot slot) {
  program_.slots.push_back(slot);
  writer_.emplace_back();
  lastReader_.emplace_back();
  return int(program_.slots.size()) - 1;
}

int Schedule::addPreparation(runtime::Preparation preparation) {
  program_.preparations.push_back(std::move(preparation));
  return addSlot({Slot::Prepared, 0, int(program_.preparations.size()) - 1});
}

Schedule::Entry Schedule::entryOf(Kernel kernel) {
  Entry entry;
  for (const Node& node : kernel.nodes)
    if (node.kind == Node::Load) entry.reads.push_back(node.slot);
  for (const Store& store : kernel.stores) entry.writes.push_back(store.slot);
  entry.kernel = std::move(kernel);
  return entry;
}

void Schedule::addKernel(Kernel kernel, bool fusable) {
  if (kernel.count(false).same(0)) return;
  kernel.collapseLoops();
  Entry entry = entryOf(std::move(kernel));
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
  if (!host->consumed) {
    entries_.splice(entries_.end(), entries_, host);
    host->position = positions_++;
  }
  connect(host, entry);
  return true;
}

void Schedule::addCall(runtime::Step step, std::vector<int> reads, int written) {
  append({.step = std::move(step), .reads = std::move(reads), .writes = {written}});
}

void Schedule::addCheck(runtime::Step step, std::vector<int> reads, std::vector<int> writes) {
  append({.step = std::move(step),
          .reads = std::move(reads),
          .writes = std::move(writes),
          .canFail = true});
}

void Schedule::append(Entry entry) {
  entry.position = positions_++;
  auto added = entries_.insert(entries_.end(), std::move(entry));
  connect(added, *added);
}

void Schedule::connect(Entries::iterator entry, const Entry& added) {
  for (int slot : added.reads) {
    if (writer_[slot] && *writer_[slot] != entry) (*writer_[slot])->consumed = true;
    lastReader_[slot] = entry;
  }
  for (int slot : added.writes) writer_[slot] = entry;
}

std::vector<std::pair<Schedule::Entry, std::optional<LoopNest>>> Schedule::finalize() {
  std::vector<bool> read(program_.slots.size());
  auto isRead = [&](int number) { return read[number] || slot(number).kind == Slot::Output; };
  std::vector<Entry> pending;  // from the last
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (entry->kernel) *entry = entryOf(assignPasses(*entry->kernel, isRead));
    if (entry->kernel && entry->writes.empty()) continue;
    for (int number : entry->reads) read[number] = true;
    pending.push_back(std::move(*entry));
  }
  std::vector<std::pair<Entry, std::optional<LoopNest>>> result;
  while (!pending.empty()) {
    Entry entry = std::move(pending.back());
    pending.pop_back();
    if (!entry.kernel) {
      result.emplace_back(std::move(entry), std::nullopt);
      continue;
    }
    auto [nest, combiners] =
        buildNest(*entry.kernel, [&](Size bytes) { return addSlot({Slot::Temporary, bytes}); });
    result.emplace_back(entryOf(nest), nest);
    for (const Kernel& combiner : combiners)
      pending.push_back(entryOf(assignPasses(combiner, [](int) { return true; })));
  }
  return result;
}

runtime::Program Schedule::finish(const std::vector<int>& donors) && {
  auto entries = finalize();
  std::vector<Slot>& slots = program_.slots;
  std::vector<int> writers(slots.size());
  int lastCheck = -1;
  for (Slot& slot : slots) slot.first = -1;
  for (int i = 0; i < std::ssize(entries); ++i) {
    const Entry& entry = entries[i].first;
    if (entry.canFail) lastCheck = i;
    for (int number : entry.writes) ++writers[number];
    for (const auto& numbers : {entry.reads, entry.writes}) {
      for (int number : numbers) {
        if (slots[number].first < 0) slots[number].first = i;
        slots[number].last = i;
      }
    }
  }

  std::vector<bool> taken(slots.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    auto& [entry, nest] = entries[i];
    for (const Store& store : nest&& optimize_ ? nest->stores : std::vector<Store>()) {
      Slot& written = slots[store.slot];
      auto canReuse = [&](int number) {
        return number >= 0 && !taken[number] && writers[store.slot] == 1 &&
               slots[number].last <= i && slots[number].bytes.same(written.bytes) &&
               overwritesSafely(*nest, store, number);
      };
      // An input is overwritten only when nothing can fail any more.
      if (written.kind == Slot::Output && i > lastCheck && canReuse(donors[written.index])) {
        taken[written.reuses = donors[written.index]] = true;
        count("UpdatedInPlace");
      }
      for (int number : entry.reads) {
        if (written.kind != Slot::Temporary || written.reuses >= 0 ||
            slots[number].kind != Slot::Temporary || slots[number].first == i || !canReuse(number))
          continue;
        taken[number] = true;
        written.reuses = slots[number].reuses < 0 ? number : slots[number].reuses;
        slots[written.reuses].last = written.last;
      }
    }
    if (nest) {
      runtime::KernelLaunch launch = extractArguments(*nest);
      launch.function = compileKernel(*nest);
      entry.step = runtime::kernelStep(std::move(launch));
    }
    count(nest ? "PlannedKernels" : entry.writes.empty() ? "PlannedChecks" : "PlannedLibraryCalls");
    program_.steps.push_back(std::move(entry.step));
  }
  for (Slot& slot : slots)
    if (slot.kind == Slot::Temporary && slot.first < 0) slot.kind = Slot::Unused;
  program_.outputCount = int(donors.size());
  return std::move(program_);
}

}  // namespace lazuli::cpu
