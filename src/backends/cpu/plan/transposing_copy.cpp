#include <algorithm>

#include "backends/cpu/plan/entry.h"

namespace lazuli::cpu {

std::optional<runtime::Transpose> asTransposingCopy(const Kernel& kernel) {
  if (kernel.nodes.size() != 1 || kernel.stores.size() != 1 || kernel.hasInnerLoops()) return {};
  const Node& load = kernel.nodes[0];
  const Store& store = kernel.stores[0];
  if (load.kind != Node::Load || load.dtype != DType::Float32 || store.combine) return {};
  Shape extents;
  for (const Loop& loop : kernel.loops) extents.push_back(loop.extent);
  Ints order = range(0, std::ssize(extents));
  for (const Affine& at : {load.at, store.at}) {
    auto unit = std::ranges::find_if(order, [&](int64_t loop) { return at.strides[loop].same(1); });
    if (unit == order.end() || !extents[*unit].isConstant() ||
        load.at.strides[*unit].same(store.at.strides[*unit]))
      return {};
    std::rotate(unit, unit + 1, order.end());
  }
  if (extents[order.end()[-2]] < runtime::Transpose::kNarrowest) return {};
  auto viewOf = [&](int slot, const Affine& at) {
    return runtime::View{slot, load.dtype, permuted(extents, order), permuted(at.strides, order),
                         at.offset};
  };
  return runtime::Transpose{viewOf(load.slot, load.at), viewOf(store.slot, store.at)};
}

}  // namespace lazuli::cpu
