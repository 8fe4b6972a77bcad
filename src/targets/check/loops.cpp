#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>

#include "targets/check/lower.h"

using namespace mlir;

namespace lazuli::upstream {
namespace {

bool isLongSum(linalg::GenericOp op) {
  constexpr int64_t kLongestInFloat32 = 32;
  int64_t length = 1;
  for (auto [extent, kind] : llvm::zip(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction)
      length *= ShapedType::isDynamic(extent) ? kLongestInFloat32 + 1 : extent;
  Block& body = *op.getBody();
  return length > kLongestInFloat32 && op.getNumDpsInputs() == 1 && op.getNumResults() == 1 &&
         body.getOperations().size() == 2 && isa<arith::AddFOp>(body.front()) &&
         body.front().getResult(0).getType().isF32() &&
         std::ranges::is_permutation(llvm::to_vector_of<Value>(body.getArguments()),
                                     llvm::to_vector(body.front().getOperands()));
}

Value convert(OpBuilder& builder, Value tensor, Type element) {
  Location at = tensor.getLoc();
  Value result =
      builder.create<tensor::EmptyOp>(at, tensor::getMixedSizes(builder, at, tensor), element);
  return builder.create<linalg::CopyOp>(at, tensor, result).getResult(0);
}

/// One accumulator of float32 would lose digits that eager's several keep.
void sumInDouble(linalg::GenericOp op) {
  OpBuilder builder(op);
  Type wide = builder.getF64Type();
  Value initial = convert(builder, op.getOutputs()[0], wide);
  auto sum = builder.create<linalg::GenericOp>(
      op.getLoc(), initial.getType(), op.getInputs(), initial, op.getIndexingMapsArray(),
      op.getIteratorTypesArray(), [&](OpBuilder& inner, Location at, ValueRange scalars) {
        Value term = inner.create<arith::ExtFOp>(at, wide, scalars[0]);
        inner.create<linalg::YieldOp>(at, Value(inner.create<arith::AddFOp>(at, scalars[1], term)));
      });
  op.getResult(0).replaceAllUsesWith(convert(builder, sum.getResult(0), builder.getF32Type()));
  op.erase();
}

/// With the last parallel loop innermost, LLVM can vectorise a contraction.
void sinkParallelLoop(linalg::GenericOp op) {
  SmallVector<unsigned> order, reductions;
  op.getParallelDims(order);
  op.getReductionDims(reductions);
  if (order.empty() || reductions.empty() || op.getNumDpsInputs() < 2) return;
  order.insert(order.end() - 1, reductions.begin(), reductions.end());
  IRRewriter rewriter(op);
  (void)linalg::interchangeGenericOp(rewriter, op, order);
}

}  // namespace

void startFromInfinity(func::FuncOp function) {
  auto enlarge = [](Operation* user) {
    APFloat value(0.0);
    if (!matchPattern(user->getOperand(0), m_ConstantFloat(&value)) || !value.isLargest()) return;
    Attribute infinity = FloatAttr::get(user->getOperand(0).getType(),
                                        APFloat::getInf(value.getSemantics(), value.isNegative()));
    user->setOperand(
        0, OpBuilder(user).create<arith::ConstantOp>(user->getLoc(), cast<TypedAttr>(infinity)));
  };
  function.walk([&](linalg::FillOp fill) { enlarge(fill); });
  function.walk([&](tensor::YieldOp padding) { enlarge(padding); });
}

void arrangeLoops(func::FuncOp function) {
  function.walk(
      [](linalg::GenericOp op) { isLongSum(op) ? sumInDouble(op) : sinkParallelLoop(op); });
}

}  // namespace lazuli::upstream
