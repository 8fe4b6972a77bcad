#include "backends/cpu/plan/chain_finder.h"

#include <algorithm>

namespace lazuli::cpu {

Size ChainFinder::batchOf(const runtime::Matmul& matmul) {
  return numel({matmul.result.shape.begin(), matmul.result.shape.end() - 2});
}

bool ChainFinder::add(const Entry& entry) {
  if (entry.convolution()) return add(*entry.convolution(), entry);
  if (entry.contraction) return false;
  if (entry.matmul()) return add(*entry.matmul());
  return entry.nest && entry.fusable && add(*entry.nest);
}

/// Whether the leading `extents` walk through equal shares of the slot, in order.
bool ChainFinder::walksInOrder(int slot, DType dtype, const Shape& extents, const Shape& strides,
                               Size offset) const {
  std::optional<Size> stride = slots_[slot].bytes.dividedExactly(numel(extents) * byteWidth(dtype));
  for (size_t i = extents.size(); stride && i-- > 0; *stride *= extents[i])
    if (!extents[i].same(1) && !strides[i].same(*stride)) return false;
  return stride && offset.same(0);
}

bool ChainFinder::mayRead(int slot, bool inOrder) const {
  return !written_.contains(slot) || (inOrder && isOrderly(slot));
}

void ChainFinder::write(int slot, bool inOrder) {
  written_.insert(slot);
  if (inOrder) orderly_.insert(slot);
}

bool ChainFinder::addAccesses(const LoopNest& nest, const auto& inOrder) {
  for (const Node& node : nest.nodes)
    if (node.kind == Node::Load &&
        !mayRead(node.slot, node.inputs.empty() && inOrder(node.slot, node.dtype, node.at)))
      return false;
  for (const Store& store : nest.stores)
    write(store.slot, inOrder(store.slot, nest.nodes[store.value].dtype, store.at));
  return true;
}

bool ChainFinder::add(const runtime::Matmul& matmul) {
  auto inOrder = [&](const runtime::View& view) {
    return walksInOrder(view.slot, view.dtype, {view.shape.begin(), view.shape.end() - 2},
                        view.strides, view.offset);
  };
  if (!batchOf(matmul).same(batch_) || !mayRead(matmul.lhs.slot, inOrder(matmul.lhs)) ||
      !mayRead(matmul.rhs.slot, inOrder(matmul.rhs)) ||
      (matmul.bias && !mayRead(matmul.bias->slot, false)))
    return false;
  write(matmul.result.slot, inOrder(matmul.result));
  return true;
}

bool ChainFinder::add(const LoopNest& nest) {
  Shape outer;
  for (size_t i = 0; i < nest.firstInnerLoop(); ++i) outer.push_back(nest.loops[i].extent);
  if (nest.chunk || nest.vectorLoop < std::ssize(outer) || !numel(outer).dividedExactly(batch_))
    return false;
  return addAccesses(nest, [&](int slot, DType dtype, const Affine& at) {
    return walksInOrder(slot, dtype, outer, at.strides, at.offset);
  });
}

bool ChainFinder::add(const runtime::Convolution& conv, const Entry& entry) {
  const runtime::View& input = conv.input;
  if (conv.direction != runtime::Convolution::Forward || !entry.contraction ||
      conv.operandType() != DType::Float32 || !input.shape[0].same(batch_) ||
      !mayRead(input.slot,
               walksInOrder(input.slot, input.dtype, {batch_}, input.strides, input.offset)) ||
      !mayRead(conv.filter.slot, false) || (conv.bias && !mayRead(conv.bias->slot, false)))
    return false;
  const int result = entry.contraction->slot;
  if (!entry.nest) return write(result, true), true;

  // An epilogue is in order wherever it walks as through the result.
  const LoopNest& epilogue = *entry.nest;
  const Affine& walk = std::ranges::find(epilogue.nodes, result, &Node::slot)->at;
  auto inOrder = [&](int slot, DType dtype, const Affine& at) {
    return at.same(walk) && slots_[slot].bytes.same(numel(conv.output.shape) * byteWidth(dtype));
  };
  if (!addAccesses(epilogue, inOrder)) return false;
  write(result, true);
  return true;
}

}  // namespace lazuli::cpu
