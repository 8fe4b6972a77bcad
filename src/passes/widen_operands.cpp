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

template <bool KeepsRight, DType... Narrow>
Replacement widenOperands(Operation* op) {
  if (!prim::isContraction(op)) return {};
  auto widened = op->getOperands().take_front(KeepsRight && isa<prim::MatmulOp>(op) ? 1 : 2);
  if (llvm::none_of(widened,
                    [](mlir::Value each) { return ((prim::dtypeOf(each) == Narrow) || ...); }))
    return {};
  auto operands = llvm::map_to_vector(widened, inFloat32);
  Operation* wide = currentEmission()->builder.clone(*op);
  wide->setOperands(0, operands.size(), operands);
  return fromValue(wide->getResult(0));
}

}  // namespace

const Expansion kWidenOperands{"widen-operands",
                               "Give matmuls and convolutions float32 in place of half precision",
                               widenOperands<false, DType::Float16, DType::BFloat16>};

const Expansion kWidenAllButWeights{
    "widen-all-but-weights", "The same, but for a matmul's right operand, which stays as it is",
    widenOperands<true, DType::Float16, DType::BFloat16>};

const Expansion kWidenFloat16ButWeights{"widen-float16-but-weights",
                                        "The same, for a machine that multiplies bfloat16",
                                        widenOperands<true, DType::Float16>};

}  // namespace lazuli::passes
