// `cache[i] = row` is planned as two kernels, and becomes these if the cache is a donor:
//
//     new = copy of cache            new takes over the memory of cache
//                                    log = new[i]              only if a check comes later
//     new[i] = row                   new[i] = row              undone by new[i] = log

#include <algorithm>

#include "backends/cpu/plan/entry.h"
#include "observe/counters.h"

namespace lazuli::cpu {
namespace {

using runtime::Slot;

bool copiesWhole(const Entry& entry, const std::vector<Slot>& slots) {
  return entry.kernel && !entry.contraction && entry.kernel->isCopy() &&
         entry.kernel->nodes[0].at.same(entry.kernel->stores[0].at) &&
         slots[entry.reads[0]].bytes.same(slots[entry.writes[0]].bytes);
}

/// The entry that saves what `writer` is about to overwrite. `writer` gets its undo.
Entry logOf(Entry& writer, std::vector<Slot>& slots) {
  const Store store = writer.kernel->stores[0];
  const DType dtype = writer.kernel->nodes[store.value].dtype;
  Shape extents;
  for (const Loop& loop : writer.kernel->loops) extents.push_back(loop.extent);
  const Affine inOrder{0, contiguousStrides(extents)};

  Kernel log{writer.kernel->loops, writer.kernel->nodes}, undo{writer.kernel->loops};
  for (Loop& loop : log.loops) loop.inner = false;
  // Gives the node of `undo` that has the value again.
  auto save = [&](int node) {
    DType saved = log.nodes[node].dtype;
    int slot = writer.log.emplace_back(int(slots.size()));
    slots.push_back({Slot::Temporary, numel(extents) * byteWidth(saved)});
    log.stores.push_back({slot, inOrder, node});
    return undo.add({.kind = Node::Load, .dtype = saved, .at = inOrder, .slot = slot});
  };
  Node old{.kind = Node::Load, .dtype = dtype, .at = store.at, .slot = store.slot};
  if (store.indirect >= 0) old.inputs = {store.indirect};
  int value = save(log.add(old)), place = store.indirect >= 0 ? save(store.indirect) : -1;
  undo.stores = {{store.slot, store.at, value, place}};

  auto always = [](int) { return true; };
  writer.undo = assignPasses(undo, always);
  Entry entry{.provenance = writer.provenance};
  entry.setKernel(assignPasses(log, always));
  return entry;
}

}  // namespace

std::vector<Entry> updateInPlace(std::vector<Entry> entries, std::vector<Slot>& slots,
                                 const std::vector<int>& donors) {
  int lastCheck = -1;
  std::vector<int> lastUse(slots.size(), -1);
  std::vector<std::vector<int>> writers(slots.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    if (entries[i].canFail()) lastCheck = i;
    for (int slot : entries[i].reads) lastUse[slot] = i;
    for (int slot : entries[i].writes) writers[slot].push_back(lastUse[slot] = i);
  }
  // The slot whose copy an update begins with, if nothing needs that afterwards.
  auto predecessor = [&](int slot) {
    if (writers[slot].size() != 2) return -1;
    const Entry &copy = entries[writers[slot][0]], &writer = entries[writers[slot][1]];
    bool isUpdate = copiesWhole(copy, slots) && writer.kernel && !writer.contraction;
    return isUpdate && lastUse[copy.reads[0]] == writers[slot][0] ? copy.reads[0] : -1;
  };

  std::vector<bool> needsLog(entries.size());
  for (int output = 0; output < std::ssize(writers); ++output) {
    int donor = slots[output].kind == Slot::Output ? donors[slots[output].index] : -1;
    if (donor < 0) continue;
    std::vector<int> versions{output};
    int earlier = predecessor(output);
    for (; earlier >= 0 && slots[earlier].kind == Slot::Temporary; earlier = predecessor(earlier))
      versions.push_back(earlier);
    if (earlier != donor) continue;
    count("UpdatedInPlace");
    for (int slot : versions) {
      slots[slot].reuses = donor;
      slots[slot].isLogged = needsLog[writers[slot][1]] = writers[slot][1] < lastCheck;
      entries[writers[slot][0]].skipCopy();
    }
  }

  std::vector<Entry> result;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (needsLog[i]) result.push_back(logOf(entries[i], slots));
    result.push_back(std::move(entries[i]));
  }
  return result;
}

}  // namespace lazuli::cpu
