#include "passes/domains.h"

#include <cmath>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

std::optional<double> constantOf(Operation* op) {
  std::optional<prim::Number> number =
      isa<prim::ConstantOp>(op) ? prim::splatOf(op->getResult(0)) : std::nullopt;
  if (!number) return {};
  return std::visit([](auto known) { return double(known); }, *number);
}

}  // namespace

Domains::Domains(Block& block) {
  for (Operation& op : block) {
    if (op.getNumResults() == 1) findSign(&op);
    if (auto composite = dyn_cast<prim::CompositeOp>(op);
        composite && composite.getKind() == "attention")
      continue;
    if (isInDomain(&op) && llvm::all_of(op.getOperands(), [&](Value x) { return isDefined(x); }))
      continue;
    for (Value result : op.getResults())
      if (isFloat(prim::dtypeOf(result))) undefined_.insert(result);
  }
}

void Domains::findSign(Operation* op) {
  const bool allArePositive =
                 llvm::all_of(op->getOperands(), [&](Value x) { return isPositive(x); }),
             noneIsNegative =
                 llvm::all_of(op->getOperands(), [&](Value x) { return notNegative_.contains(x); });
  auto note = [&, result = op->getResult(0)](bool isAboveZero, bool isAtLeastZero) {
    if (isAboveZero) positive_.insert(result);
    if (isAboveZero || isAtLeastZero) notNegative_.insert(result);
  };
  if (std::optional<double> number = constantOf(op)) return note(*number > 0, *number == 0);
  if (prim::isView(op)) return note(allArePositive, noneIsNegative);
  if (isa<prim::ReduceOp>(op)) return note(false, noneIsNegative);
  auto map = dyn_cast<prim::MapOp>(op);
  if (!map || !isFloat(prim::dtypeOf(map))) return;
  switch (map.getFunction()) {
    case Fn::Abs:
    case Fn::Exp: return note(false, true);
    case Fn::Cast:
    case Fn::Sqrt: return note(allArePositive, noneIsNegative);
    case Fn::Add:
      return note(
          noneIsNegative && (isPositive(op->getOperand(0)) || isPositive(op->getOperand(1))),
          noneIsNegative);
    case Fn::Mul: return note(false, noneIsNegative || op->getOperand(0) == op->getOperand(1));
    case Fn::Div: return note(false, noneIsNegative);
    default: return;
  }
}

bool Domains::isInDomain(Operation* op) const {
  if (std::optional<double> number = constantOf(op)) return std::isfinite(*number);
  auto map = dyn_cast<prim::MapOp>(op);
  if (!map) return op->getNumRegions() == 0;
  switch (map.getFunction()) {
    case Fn::Sqrt:
    case Fn::Log1p: return notNegative_.contains(op->getOperand(0));
    case Fn::Log:
    case Fn::Log2:
    case Fn::Pow: return isPositive(op->getOperand(0));
    case Fn::Div:
    case Fn::Rem: return isPositive(op->getOperand(1));
    case Fn::Bitcast: return false;
    default: return true;
  }
}

}  // namespace lazuli::passes
