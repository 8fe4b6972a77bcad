// Afterwards only a function's arguments and results can be empty.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

bool isEmpty(mlir::Value value) { return numel(prim::shapeOf(value)).same(0); }

Replacement removeEmpty(Operation* op) {
  Tensor result = fromValue(op->getResult(0));
  auto filled = [&](const Tensor& value) { return full(result.shape, value, result.dtype); };
  if (isEmpty(op->getResult(0))) return filled(0);
  if (llvm::none_of(op->getOperands(), isEmpty)) return {};
  if (isa<prim::UpdateOp, prim::ScatterOp, prim::PutOp>(op)) return operandOf(op, 0);
  if (isa<prim::PadOp>(op)) return filled(operandOf(op, 1));
  if (auto total = dyn_cast<prim::ReduceOp>(op))
    return filled(numberOf(prim::identityOf(total.getFunction(), result.dtype)));
  auto join = dyn_cast<prim::ConcatOp>(op);
  if (!join) return filled(0);
  Tensors parts;
  for (mlir::Value part : join.getInputs())
    if (!isEmpty(part)) parts.push_back(fromValue(part));
  return concat(parts, int64_t(join.getDim()));
}

}  // namespace

const Expansion kRemoveEmpty{"remove-empty", "Replace ops on empty tensors by their results",
                             removeEmpty};

}  // namespace lazuli::passes
