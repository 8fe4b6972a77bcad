#include "passes/analysis.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::passes {

int StableValues::depth(Value value, int asked) {
  constexpr int kUnstable = kDeepest + 1;
  if (auto known = depths_.find(value); known != depths_.end()) return known->second;
  if (asked > kDeepest || !cast<ShapedType>(value.getType()).hasStaticShape()) return kUnstable;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return function && function.getArgAttr(argument.getArgNumber(), kStableAttribute) ? 0
                                                                                      : kUnstable;
  }
  Operation* op = value.getDefiningOp();
  bool suits = isa<prim::ConstantOp, prim::MapOp, prim::ConcatOp, prim::ReshapeOp,
                   prim::BroadcastOp, prim::TransposeOp>(op);
  int deepest = suits ? 0 : kUnstable;
  for (Value operand : op->getOperands())
    if (deepest < kUnstable) deepest = std::max(deepest, depth(operand, asked + 1) + 1);
  return depths_[value] = deepest;
}

Value channelVector(Value value, int64_t dim) {
  auto broadcast = value.getDefiningOp<prim::BroadcastOp>();
  if (!broadcast) return {};
  Shape shape = prim::shapeOf(value), source = prim::shapeOf(broadcast.getInput());
  source.insert(source.begin(), shape.size() - source.size(), 1);
  return source[dim].same(shape[dim]) && numel(source).same(shape[dim]) ? broadcast.getInput()
                                                                        : Value();
}

}  // namespace lazuli::passes
