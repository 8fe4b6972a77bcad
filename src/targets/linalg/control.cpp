#include "targets/linalg/control.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace lazuli::targets {

using prim::rankOf;

SmallVector<Type> LinalgControl::typesOf(ValueRange originals) {
  return llvm::map_to_vector(originals, [&](Value original) -> Type { return typeOf(original); });
}

LinalgControl::Values LinalgControl::branch(prim::IfOp op) {
  Operation* branch = create(scf::IfOp::getOperationName(), scalar(op.getOperand(0)),
                             typesOf(op.getResults()), {}, 2);
  for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions()))
    fillRegion(to, {}, [&](ValueRange) {
      builder_.create<scf::YieldOp>(lookup(inlineBlock(from.front(), lookup(op.getInputs()))));
    });
  return branch->getResults();
}

LinalgControl::Values LinalgControl::carried(ValueRange originals) {
  return llvm::map_to_vector(originals, [&](Value original) {
    return rankOf(original) == 0 ? scalar(original) : lookup(original);
  });
}

LinalgControl::Values LinalgControl::asTensors(prim::WhileOp op, ValueRange state) {
  Values tensors;
  for (auto [value, original] : llvm::zip(state, op.getResults()))
    tensors.push_back(rankOf(original) == 0
                          ? builder_.create<tensor::FromElementsOp>(typeOf(original), value)
                          : value);
  return tensors;
}

LinalgControl::Values LinalgControl::turn(prim::WhileOp op, ValueRange state) {
  Values operands = lookup(op.getInputs());
  llvm::copy(asTensors(op, state), operands.begin());
  return carried(inlineBlock(op.getBody().front(), operands));
}

LinalgControl::Values LinalgControl::countedLoop(prim::WhileOp op, Values state) {
  auto between = [](ValueRange all) { return Values(all.drop_front().drop_back(2)); };
  auto loop =
      builder_.create<scf::ForOp>(indexOf(0), asIndex(state.end()[-2]), indexOf(1), between(state),
                                  [](OpBuilder&, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard outside(builder_);
  builder_.setInsertionPointToEnd(loop.getBody());
  Values inside = state;
  llvm::copy(loop.getRegionIterArgs(), inside.begin() + 1);
  inside.back() =
      builder_.create<arith::IndexCastOp>(state.back().getType(), loop.getInductionVar());
  builder_.create<scf::YieldOp>(between(turn(op, inside)));
  llvm::copy(loop.getResults(), state.begin() + 1);
  return state;
}

LinalgControl::Values LinalgControl::openLoop(prim::WhileOp op, const Values& initial) {
  auto flagLast = [](Values state) {
    std::rotate(state.begin(), state.begin() + 1, state.end());
    return state;
  };
  auto flagFirst = [](Values state) {
    std::rotate(state.begin(), state.end() - 1, state.end());
    return state;
  };
  Values operands = flagLast(initial);
  SmallVector<Type> types(ValueRange(operands).getTypes());
  Operation* loop = create(scf::WhileOp::getOperationName(), operands, types, {}, 2);
  fillRegion(loop->getRegion(0), types,
             [&](ValueRange state) { builder_.create<scf::ConditionOp>(state.back(), state); });
  fillRegion(loop->getRegion(1), types, [&](ValueRange state) {
    builder_.create<scf::YieldOp>(flagLast(turn(op, flagFirst(state))));
  });
  return flagFirst(loop->getResults());
}

LinalgControl::Values LinalgControl::whileLoop(prim::WhileOp op) {
  Values initial = carried(op.getInputs().take_front(op.getNumResults()));
  return asTensors(op,
                   op->hasAttr(prim::kCounted) ? countedLoop(op, initial) : openLoop(op, initial));
}

}  // namespace lazuli::targets
