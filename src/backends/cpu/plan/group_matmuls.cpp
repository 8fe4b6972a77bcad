#include <algorithm>
#include <set>

#include "backends/cpu/plan/entry.h"

namespace lazuli::cpu {
namespace {

using runtime::Slot;

bool isProjection(const Entry& entry) {
  return entry.matmul() && entry.contraction && !entry.kernel;
}

bool sameView(const runtime::View& a, const runtime::View& b) {
  return a.slot == b.slot && a.offset.same(b.offset) && same(a.shape, b.shape) &&
         same(a.strides, b.strides);
}

/// Decides whether steps can take turns for each item of a batch. That is so if each reads what the
/// others write only in the item's own share of the slot.
class ChainFinder {
 public:
  ChainFinder(const runtime::Matmul& first, const std::vector<Slot>& slots)
      : slots_(slots), batch_(batchOf(first.result)) {}

  Size batch() const { return batch_; }
  bool isOrderly(int slot) const { return orderly_.contains(slot); }

  bool add(const Entry& entry) {
    if (entry.contraction) return false;
    if (entry.matmul()) return add(*entry.matmul());
    return entry.nest && entry.fusable && add(*entry.nest);
  }

 private:
  static Size batchOf(const runtime::View& view) {
    return numel({view.shape.begin(), view.shape.end() - 2});
  }

  /// Whether the leading `extents` walk through equal shares of the slot, in order.
  bool walksInOrder(int slot, DType dtype, const Shape& extents, const Shape& strides,
                    Size offset) const {
    std::optional<Size> stride =
        slots_[slot].bytes.dividedExactly(numel(extents) * byteWidth(dtype));
    for (size_t i = extents.size(); stride && i-- > 0; *stride *= extents[i])
      if (!extents[i].same(1) && !strides[i].same(*stride)) return false;
    return stride && offset.same(0);
  }

  bool mayRead(int slot, bool inOrder) const {
    return !written_.contains(slot) || (inOrder && isOrderly(slot));
  }
  void write(int slot, bool inOrder) {
    written_.insert(slot);
    if (inOrder) orderly_.insert(slot);
  }

  bool add(const runtime::Matmul& matmul) {
    auto inOrder = [&](const runtime::View& view) {
      return walksInOrder(view.slot, view.dtype, {view.shape.begin(), view.shape.end() - 2},
                          view.strides, view.offset);
    };
    if (!batchOf(matmul.result).same(batch_) || !mayRead(matmul.lhs.slot, inOrder(matmul.lhs)) ||
        !mayRead(matmul.rhs.slot, inOrder(matmul.rhs)) ||
        (matmul.bias && !mayRead(matmul.bias->slot, false)))
      return false;
    write(matmul.result.slot, inOrder(matmul.result));
    return true;
  }

  bool add(const LoopNest& nest) {
    Shape outer;
    for (size_t i = 0; i < nest.firstInnerLoop(); ++i) outer.push_back(nest.loops[i].extent);
    if (nest.chunk || nest.vectorLoop < std::ssize(outer) || !numel(outer).dividedExactly(batch_))
      return false;
    auto inOrder = [&](int slot, DType dtype, const Affine& at) {
      return walksInOrder(slot, dtype, outer, at.strides, at.offset);
    };
    for (const Node& node : nest.nodes)
      if (node.kind == Node::Load &&
          !mayRead(node.slot, node.inputs.empty() && inOrder(node.slot, node.dtype, node.at)))
        return false;
    for (const Store& store : nest.stores)
      write(store.slot, inOrder(store.slot, nest.nodes[store.value].dtype, store.at));
    return true;
  }

  const std::vector<Slot>& slots_;
  Size batch_;
  std::set<int> written_, orderly_;
};

Entry groupOf(std::span<Entry> members) {
  Entry group{.provenance = members[0].provenance};
  for (Entry& member : members) {
    group.reads.insert(group.reads.end(), member.reads.begin(), member.reads.end());
    group.writes.insert(group.writes.end(), member.writes.begin(), member.writes.end());
    group.members.push_back(std::move(member));
  }
  return group;
}

}  // namespace

std::vector<Entry> groupMatmuls(std::vector<Entry> entries, const std::vector<Slot>& slots) {
  std::vector<size_t> lastRead(slots.size());
  for (size_t i = 0; i < entries.size(); ++i)
    for (int slot : entries[i].reads) lastRead[slot] = i;

  std::vector<Entry> result;
  for (size_t begin = 0, end = 1; begin < entries.size(); begin = end++) {
    const Entry& first = entries[begin];
    std::optional<ChainFinder> chain;
    if (isProjection(first)) {
      std::set<int> results{first.writes[0]};
      auto isResult = [&](int slot) { return results.contains(slot); };
      while (end < entries.size() && isProjection(entries[end]) &&
             sameView(entries[end].matmul()->lhs, first.matmul()->lhs) &&
             std::ranges::none_of(entries[end].reads, isResult))
        results.insert(entries[end++].writes[0]);
    } else if (first.matmul() && !first.contraction) {
      chain.emplace(*first.matmul(), slots);
      for (size_t i = begin; i < entries.size() && chain->add(entries[i]); ++i)
        if (entries[i].matmul()) end = i + 1;
    }
    if (end == begin + 1) {
      result.push_back(std::move(entries[begin]));
      continue;
    }
    Entry& group = result.emplace_back(groupOf(std::span(entries).subspan(begin, end - begin)));
    if (!chain) continue;
    group.chainBatch = chain->batch();
    for (int slot : group.writes)
      if (chain->isOrderly(slot) && lastRead[slot] < end && slots[slot].kind == Slot::Temporary)
        group.innerSlots.push_back(slot);
    for (int slot : group.innerSlots) {
      std::erase(group.reads, slot);
      std::erase(group.writes, slot);
    }
  }
  return result;
}

}  // namespace lazuli::cpu
