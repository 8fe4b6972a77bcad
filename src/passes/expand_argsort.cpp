// A bitonic network in which every comparator points the same way, so that the length need not be
// a power of two. For blocks of 2, 4, 8 and so on, element i meets element i ^ mask, where the mask
// is first block - 1, and then block / 4, block / 8, ... 1.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Tensor isLess(const Tensor& a, const Tensor& b) {
  return isFloat(a.dtype) ? (a < b) | (isNan(b) & ~isNan(a)) : a < b;
}

Replacement expandArgsort(Operation* op) {
  auto sort = dyn_cast<prim::ArgsortOp>(op);
  if (!sort) return {};
  Tensor input = operandOf(op, 0);
  int64_t last = input.rank() - 1;
  Size length = input.shape[last];
  auto meet = [&](const Tensors& state) -> Tensors {
    const Tensor &keys = state[1], &order = state[2], &block = state[3], &mask = state[4];
    Tensor index = positions(keys.shape, last), partner = index ^ mask;
    Indexing across{keys.shape, elementsAt(keys, last).follows, {partner}};
    Tensor otherKeys = gather(keys, across), otherOrder = gather(order, across);
    Tensor below = isLess(otherKeys, keys), above = isLess(keys, otherKeys);
    if (sort.getDescending()) std::swap(below, above);
    Tensor otherIsFirst = below | (~above & (otherOrder < order));
    Tensor swaps = (partner < length) & (otherIsFirst ^ (partner < index));
    Tensor next = where(mask == block - 1, block >> 2, mask >> 1), ends = next == 0;
    return {~ends | (block < length), where(swaps, otherKeys, keys),
            where(swaps, otherOrder, order), where(ends, block * 2, block),
            where(ends, block * 2 - 1, next)};
  };
  Tensors sorted =
      loop({Tensor(length) > 1, input, broadcast(positions(input.shape, last), input.shape), 2, 1},
           meet);
  return narrow(sorted[2], last, 0, resultShape(op)[last]);
}

}  // namespace

const Expansion kExpandArgsort{"expand-argsort", "Restate sorting as a loop of gathers",
                               expandArgsort};

}  // namespace lazuli::passes
