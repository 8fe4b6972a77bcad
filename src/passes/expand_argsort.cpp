// A bitonic network in which every comparator points the same way, so that the length need not be
// a power of two. For blocks of 2, 4, 8 and so on, element i meets element i ^ mask, where the mask
// is first block - 1, and then block / 4, block / 8, ... 1.
//
// Only the order goes round, since IREE can mix up two tensors of a dynamic size in a loop.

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
  auto meet = [&](const Tensor& /*turn*/, const Tensors& state) -> Tensors {
    const Tensor &order = state[1], &block = state[2], &mask = state[3];
    Tensor keys = gather(input, elementsAt(order, last));
    Tensor index = positions(keys.shape, last), partner = index ^ mask;
    Indexing across{keys.shape, elementsAt(keys, last).follows, {partner}};
    Tensor otherKeys = gather(keys, across), otherOrder = gather(order, across);
    Tensor below = isLess(otherKeys, keys), above = isLess(keys, otherKeys);
    if (sort.getDescending()) std::swap(below, above);
    Tensor otherIsFirst = below | (~above & (otherOrder < order));
    Tensor swaps = (partner < length) & (otherIsFirst ^ (partner < index));
    Tensor next = where(mask == block - 1, block >> 2, mask >> 1), ends = next == 0;
    return {true, where(swaps, otherOrder, order), where(ends, block * 2, block),
            where(ends, block * 2 - 1, next)};
  };
  Tensor blocks = doublingsTo(length);
  std::optional<double> known = blocks.constant();
  Tensors sorted =
      countedLoop(known ? Tensor(int(*known * (*known + 1) / 2)) : (blocks * (blocks + 1)) >> 1,
                  {true, broadcast(positions(input.shape, last), input.shape), 2, 1}, meet);
  return narrow(sorted[1], last, 0, resultShape(op)[last]);
}

}  // namespace

const Expansion kExpandArgsort{"expand-argsort", "Restate sorting as a loop of gathers",
                               expandArgsort};

}  // namespace lazuli::passes
