#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

/// A transpose or a broadcast costs nothing as long as it comes last.
mlir::Value inFloat32(mlir::Value value) {
  Operation* view = value.getDefiningOp();
  if (!llvm::isa_and_nonnull<prim::TransposeOp, prim::BroadcastOp, prim::ReshapeOp>(view))
    return toValue(fromValue(value).to(DType::Float32));
  mlir::Value input = inFloat32(view->getOperand(0));
  Operation* wide = currentEmission()->builder.clone(*view);
  wide->setOperand(0, input);
  wide->getResult(0).setType(
      prim::tensorType(view->getContext(), prim::shapeOf(value), DType::Float32));
  return wide->getResult(0);
}

template <DType... Narrow>
Replacement widenOperands(Operation* op) {
  if (!prim::isContraction(op) || ((prim::dtypeOf(op->getOperand(0)) != Narrow) && ...)) return {};
  auto operands = llvm::map_to_vector(op->getOperands(), inFloat32);
  Operation* wide = currentEmission()->builder.clone(*op);
  wide->setOperands(operands);
  return fromValue(wide->getResult(0));
}

}  // namespace

const Expansion kWidenOperands{"widen-operands",
                               "Give matmuls and convolutions float32 in place of half precision",
                               widenOperands<DType::Float16, DType::BFloat16>};

const Expansion kWidenFloat16Operands{"widen-float16-operands",
                                      "The same, for a machine that multiplies bfloat16",
                                      widenOperands<DType::Float16>};

}  // namespace lazuli::passes
