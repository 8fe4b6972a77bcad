#include "targets/tosa/narrow_moves.h"

#include <mlir/Dialect/Tosa/IR/TosaOps.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

/// The same elements as i8, or null.
Value beforeWidening(Value wide, DenseMap<Value, Value>& known) {
  if (Value narrow = known.lookup(wide)) return narrow;
  Operation* op = wide.getDefiningOp();
  if (isa_and_nonnull<tosa::CastOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isInteger(8))
    return op->getOperand(0);
  Value input = isa_and_nonnull<tosa::ReshapeOp, tosa::TransposeOp, tosa::SliceOp>(op)
                    ? beforeWidening(op->getOperand(0), known)
                    : Value();
  if (!input) return {};
  Operation* move = OpBuilder(op).clone(*op);
  move->setOperand(0, input);
  move->getResult(0).setType(cast<ShapedType>(wide.getType()).clone(getElementTypeOrSelf(input)));
  return known[wide] = move->getResult(0);
}

}  // namespace

void moveNarrowIntegers(func::FuncOp function) {
  DenseMap<Value, Value> known;
  function.walk([&](tosa::CastOp narrowing) {
    if (!getElementTypeOrSelf(narrowing.getType()).isInteger(8) ||
        !getElementTypeOrSelf(narrowing.getInput()).isInteger(32))
      return;
    if (Value narrow = beforeWidening(narrowing.getInput(), known))
      narrowing.replaceAllUsesWith(narrow);
  });
  prim::eraseDeadOps(function.front());
}

}  // namespace lazuli::targets
