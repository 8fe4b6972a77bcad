#include "backends/cpu/plan/kernel.h"

#include <algorithm>
#include <map>

namespace lazuli::cpu {

int Kernel::add(Node node) {
  auto found = std::ranges::find_if(nodes, [&](const Node& other) {
    return other.kind == node.kind && other.fn == node.fn && other.slot == node.slot &&
           other.bits == node.bits && other.dtype == node.dtype && other.pass == node.pass &&
           other.inputs == node.inputs && other.at.same(node.at);
  });
  if (found != nodes.end()) return int(found - nodes.begin());
  nodes.push_back(std::move(node));
  return int(nodes.size()) - 1;
}

bool Kernel::hasInnerLoops() const { return std::ranges::any_of(loops, &Loop::inner); }

Size Kernel::count(bool inner) const {
  Size product = 1;
  for (const Loop& loop : loops)
    if (loop.inner == inner) product *= loop.extent;
  return product;
}

bool Kernel::variesInside(const Affine& at) const {
  for (size_t i = 0; i < loops.size(); ++i)
    if (loops[i].inner && !at.strides[i].same(0)) return true;
  return false;
}

bool Kernel::isCopy() const {
  return stores.size() == 1 && !stores[0].combine && stores[0].indirect < 0 && nodes.size() == 1 &&
         nodes[0].kind == Node::Load;
}

const Store* Kernel::storeTo(int slot) const {
  auto found = std::ranges::find(stores, slot, &Store::slot);
  return found == stores.end() ? nullptr : &*found;
}

Size Kernel::traffic() const {
  std::map<int, Size> read;
  auto bytesAt = [&](const Affine& at, bool isIndirect, DType dtype) {
    Size bytes = byteWidth(dtype);
    for (size_t i = 0; i < loops.size(); ++i)
      if (isIndirect || !at.strides[i].same(0)) bytes *= loops[i].extent;
    return bytes;
  };
  for (const Node& node : nodes)
    if (node.kind == Node::Load && !storeTo(node.slot))
      read.emplace(node.slot, bytesAt(node.at, !node.inputs.empty(), node.dtype));
  Size total = 0;
  for (auto [slot, bytes] : read) total += bytes;
  for (const Store& store : stores)
    total += bytesAt(store.at, store.indirect >= 0, nodes[store.value].dtype);
  return total;
}

void Kernel::reorderLoops(const Ints& order) {
  loops = permuted(loops, order);
  forEachAffine([&](Affine& at) { at.strides = permuted(at.strides, order); });
}

void Kernel::insertLoop(size_t position, Loop loop) {
  loops.insert(loops.begin() + ptrdiff_t(position), loop);
  forEachAffine(
      [&](Affine& at) { at.strides.insert(at.strides.begin() + ptrdiff_t(position), 0); });
}

void Kernel::splitLoop(size_t position, Size extent) {
  insertLoop(position, {loops[position].extent / extent, loops[position].inner});
  loops[position + 1].extent = extent;
  forEachAffine([&](Affine& at) { at.strides[position] = at.strides[position + 1] * extent; });
}

void Kernel::collapseLoops() {
  Ints kept;
  for (int64_t i = 0; i < std::ssize(loops); ++i) {
    if (loops[i].extent.same(1)) continue;
    bool joins = !kept.empty() && loops[kept.back()].inner == loops[i].inner;
    forEachAffine([&](Affine& at) {
      joins = joins && at.strides[kept.back()].same(at.strides[i] * loops[i].extent);
    });
    if (joins) {
      loops[i].extent *= loops[kept.back()].extent;
      kept.pop_back();
    }
    kept.push_back(i);
  }
  reorderLoops(kept);
}

}  // namespace lazuli::cpu
