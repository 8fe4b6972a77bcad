// Folders. They run as ops are built, and none changes a result by even one rounding.

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::prim {
namespace {

OpFoldResult ifSameType(Operation* op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : Value();
}

/// Of two ops of this kind in a row, only the second matters.
template <typename Op>
OpFoldResult foldChain(Op op) {
  Value input = op.getInput();
  if (auto inner = input.getDefiningOp<Op>()) input = inner.getInput();
  if (input.getType() == op.getType()) return input;
  if (input == op.getInput()) return {};
  op.getInputMutable().assign(input);
  return op.getResult();
}

/// Arithmetic on two floats. Rounding to double first changes no float32 result of these.
OpFoldResult foldNumbers(MapOp op) {
  if (rankOf(op) != 0 || op.getNumOperands() != 2 || !isFloat(dtypeOf(op.getOperand(0)))) return {};
  std::optional<Number> left = splatOf(op.getOperand(0)), right = splatOf(op.getOperand(1));
  if (!left || !right) return {};
  double a = std::get<double>(*left), b = std::get<double>(*right);
  auto give = [&](double result) { return numberAttr(op.getContext(), result, dtypeOf(op)); };
  switch (op.getFunction()) {
    case Fn::Add: return give(a + b);
    case Fn::Sub: return give(a - b);
    case Fn::Mul: return give(a * b);
    case Fn::Div: return give(a / b);
    case Fn::Lt: return give(a < b);
    case Fn::Max: return a == b || std::isunordered(a, b) ? OpFoldResult() : give(std::max(a, b));
    default: return {};
  }
}

bool areAlike(Value a, Value b) {
  auto isNegative = [](Number number) {
    return std::visit([](auto known) { return std::signbit(known); }, number);
  };
  std::optional<Number> left = splatOf(a), right = splatOf(b);
  return a == b || (left && left == right && isNegative(*left) == isNegative(*right));
}

bool allAre(const Shape& sizes, Size expected) {
  return llvm::all_of(sizes, [&](Size size) { return size.same(expected); });
}

}  // namespace

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult MapOp::fold(FoldAdaptor) {
  if (OpFoldResult number = foldNumbers(*this)) return number;
  OperandRange in = getInputs();
  bool isInteger = !isFloat(dtypeOf(getResult()));
  switch (getFunction()) {
    case Fn::Cast:
      if (std::optional<Number> splat = splatOf(in[0]); splat && rankOf(in[0]) == 0)
        if (!isInteger || !isFloat(dtypeOf(in[0])))
          return numberAttr(getContext(), *splat, dtypeOf(getResult()));
      [[fallthrough]];
    case Fn::Bitcast: return ifSameType(*this, in[0]);
    case Fn::Mul:
      if (isSplatOf(in[0], 1)) return ifSameType(*this, in[1]);
      [[fallthrough]];
    case Fn::Div: return isSplatOf(in[1], 1) ? ifSameType(*this, in[0]) : nullptr;
    case Fn::Add:
    case Fn::Sub: return isInteger && isSplatOf(in[1], 0) ? ifSameType(*this, in[0]) : nullptr;
    case Fn::And:
      if (dtypeOf(getResult()) != DType::Bool) return {};
      if (isSplatOf(in[0], 1)) return ifSameType(*this, in[1]);
      return isSplatOf(in[1], 1) ? ifSameType(*this, in[0]) : nullptr;
    case Fn::Select:
      // MLIR's own folder for TOSA would lose the broadcast.
      if (areAlike(in[1], in[2])) return ifSameType(*this, in[1]);
      return splatOf(in[0]) ? ifSameType(*this, in[isSplatOf(in[0], 1) ? 1 : 2]) : nullptr;
    default: return {};
  }
}

OpFoldResult ReduceOp::fold(FoldAdaptor) { return ifSameType(*this, getInput()); }

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldChain(*this); }

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this); }

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  Value input = getInput();
  Ints dims = getDims().vec();
  if (auto inner = input.getDefiningOp<TransposeOp>()) {
    input = inner.getInput();
    dims = permuted(inner.getDims().vec(), dims);
  }
  if (llvm::is_sorted(dims)) return ifSameType(*this, input);
  if (input == getInput()) return {};
  getInputMutable().assign(input);
  setDims(dims);
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  if (allAre(getStarts(), 0) && allAre(getSteps(), 1) && getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<SliceOp>();
  if (!inner) return {};
  Shape starts = inner.getStarts(), steps = inner.getSteps();
  for (auto [start, step, outerStart, outerStep] :
       llvm::zip(starts, steps, getStarts(), getSteps())) {
    start += outerStart * step;
    step *= outerStep;
  }
  getInputMutable().assign(inner.getInput());
  setStartsAttr(SizesAttr::of(getContext(), starts));
  setStepsAttr(SizesAttr::of(getContext(), steps));
  return getResult();
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  return allAre(getLow(), 0) ? ifSameType(*this, getInput()) : nullptr;
}

OpFoldResult UpdateOp::fold(FoldAdaptor) {
  return allAre(getSteps(), 1) ? ifSameType(*this, getSource()) : nullptr;
}

}  // namespace lazuli::prim
