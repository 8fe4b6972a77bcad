#include "backends/pjrt/exact_arithmetic.h"

#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace lazuli::pjrt {
namespace {

bool isAnyOf(Operation* op, std::initializer_list<StringRef> names) {
  return op && llvm::is_contained(names, op->getName().stripDialect());
}

bool isView(Operation* op) { return isAnyOf(op, {"reshape", "transpose", "broadcast_in_dim"}); }

/// XLA sees through views.
Operation* makerOf(OpOperand& use) {
  Operation* maker = use.get().getDefiningOp();
  while (isView(maker)) maker = maker->getOperand(0).getDefiningOp();
  return maker;
}

bool isConstant(OpOperand& use) { return isAnyOf(makerOf(use), {"constant"}); }

bool hasExactReciprocal(Operation* constant) {
  auto value = constant->getAttrOfType<SplatElementsAttr>("value");
  return value && value.getSplatValue<APFloat>().getExactInverse(nullptr);
}

/// As in `(x + 1) - 2` and `(x * 2) / 3`.
bool followsAnotherConstant(Operation* op, OpOperand& other) {
  Operation* inner = makerOf(other);
  bool isAlike = isAnyOf(op, {"add", "subtract"}) ? isAnyOf(inner, {"add", "subtract"})
                                                  : isAnyOf(inner, {"multiply", "divide"});
  return isAlike && llvm::any_of(inner->getOpOperands(), isConstant);
}

bool wouldBeRewritten(OpOperand& use) {
  Operation *op = use.getOwner(), *maker = makerOf(use);
  if (isAnyOf(op, {"log"})) return isAnyOf(maker, {"exponential", "power"});
  if (isAnyOf(op, {"sqrt"}))
    return isAnyOf(maker, {"multiply"}) && maker->getOperand(0) == maker->getOperand(1);
  bool isSecond = use.getOperandNumber() == 1;
  if (isAnyOf(op, {"power"})) return !isSecond && isAnyOf(maker, {"exponential", "power"});
  if (!isAnyOf(op, {"add", "subtract", "multiply", "divide"})) return false;
  OpOperand& other = op->getOpOperand(!isSecond);
  bool isDivision = isAnyOf(op, {"divide"});
  // XLA joins factors of one number each, whether or not it knows them.
  if (isAnyOf(op, {"multiply"}) && isAnyOf(maker, {"multiply"}) && isConstant(other) &&
      followsAnotherConstant(op, use))
    return true;
  if (isConstant(use))
    return followsAnotherConstant(op, other) ||
           (isDivision && isSecond && !hasExactReciprocal(maker));
  if (isDivision)
    return isSecond ? isAnyOf(maker, {"divide", "exponential", "power"})
                    : isAnyOf(maker, {"divide"});
  return isSecond && isAnyOf(op, {"multiply"}) && isAnyOf(maker, {"exponential"}) &&
         isAnyOf(makerOf(other), {"exponential"});
}

/// The views are made anew after it, since others may use them too.
Value behindBarrier(OpBuilder& builder, Value value) {
  Operation* maker = value.getDefiningOp();
  if (!isView(maker))
    return builder
        .create(value.getLoc(), builder.getStringAttr("stablehlo.optimization_barrier"), value,
                value.getType())
        ->getResult(0);
  Value source = behindBarrier(builder, maker->getOperand(0));
  Operation* view = builder.clone(*maker);
  view->setOperand(0, source);
  return view->getResult(0);
}

}  // namespace

void keepArithmeticExact(Operation* root) {
  std::vector<OpOperand*> places;
  root->walk([&](Operation* op) {
    for (OpOperand& use : op->getOpOperands())
      if (isa<FloatType>(getElementTypeOrSelf(use.get())) && wouldBeRewritten(use))
        places.push_back(&use);
  });
  for (OpOperand* use : places) {
    OpBuilder builder(use->getOwner());
    use->set(behindBarrier(builder, use->get()));
  }
}

}  // namespace lazuli::pjrt
