#include "cpu/narrow_contractions.h"

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

/// `value` in bfloat16, if it is a view of a cast from that. The views are repeated.
Value beforeWidening(Value value) {
  Operation* op = value.getDefiningOp();
  if (auto map = dyn_cast_or_null<prim::MapOp>(op); map && map.getFunction() == Fn::Cast)
    return prim::dtypeOf(map.getOperand(0)) == DType::BFloat16 ? map.getOperand(0) : Value();
  Value input = op && prim::isView(op) ? beforeWidening(op->getOperand(0)) : Value();
  if (!input) return {};
  Operation* view = OpBuilder(op).clone(*op);
  view->setOperand(0, input);
  auto type = cast<RankedTensorType>(value.getType());
  view->getResult(0).setType(RankedTensorType::get(
      type.getShape(), BFloat16Type::get(op->getContext()), type.getEncoding()));
  return view->getResult(0);
}

}  // namespace

void narrowContractions(func::FuncOp function) {
  for (Operation& op : function.front()) {
    if (!isa<prim::MatmulOp, prim::ConvOp, prim::ConvGradInputOp, prim::ConvGradFilterOp>(op))
      continue;
    Value first = beforeWidening(op.getOperand(0)), second = beforeWidening(op.getOperand(1));
    if (first && second) op.setOperands({first, second});
  }
}

}  // namespace lazuli::cpu
