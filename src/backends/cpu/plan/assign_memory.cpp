#include <algorithm>

#include "backends/cpu/plan/entry.h"
#include "observe/counters.h"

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

void assignMemory(std::vector<Entry>& entries, std::vector<Slot>& slots,
                  const std::vector<int>& donors, bool inPlace) {
  int lastCheck = -1;
  for (Slot& slot : slots) slot.first = -1;
  for (int i = 0; i < std::ssize(entries); ++i) {
    const Entry& entry = entries[i];
    if (entry.canFail()) lastCheck = i;
    for (const auto& numbers : {entry.reads, entry.writes}) {
      for (int number : numbers) {
        if (slots[number].first < 0) slots[number].first = i;
        slots[number].last = i;
      }
    }
  }
  for (const Entry& entry : entries)
    for (int number : entry.log) slots[number].last = int(entries.size()) - 1;
  for (Slot& slot : slots)
    if (slot.kind == Slot::Temporary && slot.first < 0) slot.kind = Slot::Unused;

  std::vector<bool> taken(slots.size());
  for (size_t i = 0; i < slots.size(); ++i)
    if (slots[i].reuses >= 0) taken[i] = taken[slots[i].reuses] = true;
  for (int i = 0; inPlace && i < std::ssize(entries); ++i) {
    Entry& entry = entries[i];
    if (!entry.nest || entry.contraction) continue;
    bool copiesOntoItself = false;
    for (const Store& store : entry.nest->stores) {
      Slot& written = slots[store.slot];
      auto canReuse = [&](int number) {
        return number >= 0 && !taken[number] && written.first == i && slots[number].last <= i &&
               slots[number].bytes.same(written.bytes) &&
               overwritesSafely(*entry.nest, store, number);
      };
      // An input is overwritten only when nothing can fail any more.
      if (written.kind == Slot::Output && i > lastCheck && canReuse(donors[written.index])) {
        taken[written.reuses = donors[written.index]] = true;
        count("UpdatedInPlace");
        copiesOntoItself = entry.nest->isCopy() && entry.reads[0] == written.reuses;
      }
      for (int number : entry.reads) {
        if (written.kind != Slot::Temporary || written.reuses >= 0 ||
            slots[number].kind != Slot::Temporary || slots[number].first == i || !canReuse(number))
          continue;
        taken[number] = true;
        written.reuses = slots[number].reuses < 0 ? number : slots[number].reuses;
        slots[written.reuses].last = written.last;
        copiesOntoItself = entry.nest->isCopy();
      }
    }
    if (copiesOntoItself) entry.skipCopy();
  }
}

}  // namespace lazuli::cpu
