#include "backends/cpu/plan/growth.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "runtime/platform/memory.h"

using namespace mlir;

namespace lazuli::cpu {

OpOperand* returnOfGrowingCache(prim::ConcatOp op) {
  Value cache = op.getInputs()[0];
  const Size before = prim::shapeOf(cache)[op.getDim()], after = prim::shapeOf(op)[op.getDim()];
  // Runs that are shorter than a cache line would be slow to read one sequence at a time.
  if (!cache.hasOneUse() || before.isConstant() || after.example() > 2 * before.example() ||
      growthOf(op).runBytes.example() < int64_t(runtime::kAlignment))
    return nullptr;
  for (OpOperand& use : op->getUses())
    if (isa<func::ReturnOp>(use.getOwner())) return &use;
  return nullptr;
}

Ints growingOrder(prim::ConcatOp op) {
  Ints order = range(0, prim::rankOf(op));
  const auto growing = order.begin() + int64_t(op.getDim());
  std::rotate(order.begin(), growing, growing + 1);
  return order;
}

runtime::Growth growthOf(prim::ConcatOp op) {
  const Shape shape = prim::shapeOf(op);
  const auto growing = shape.begin() + int64_t(op.getDim());
  return {int(cast<BlockArgument>(op.getInputs()[0]).getArgNumber()),
          numel(Shape(shape.begin(), growing)),
          numel(Shape(growing + 1, shape.end())) * byteWidth(prim::dtypeOf(op))};
}

}  // namespace lazuli::cpu
