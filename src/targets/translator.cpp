#include "targets/translator.h"

#include <mlir/IR/BuiltinOps.h>
#include "ir/attributes.h"
#include "ops/builder/emission.h"

using namespace mlir;

namespace lazuli::targets {

Translator::Translator(func::FuncOp function)
    : builder_(function.getLoc(), function.getContext()), function_(function) {}

bool Translator::run() {
  auto body = std::make_unique<Block>();
  builder_.setInsertionPointToEnd(body.get());
  SmallVector<DictionaryAttr> argumentAttributes, resultAttributes;
  Values entered, left;
  for (BlockArgument original : function_.getArguments()) {
    Value argument = body->addArgument(outerTypeOf(original), original.getLoc());
    NamedAttrList attributes(function_.getArgAttrDict(original.getArgNumber()));
    describe(attributes, original, argument);
    argumentAttributes.push_back(attributes.getDictionary(builder_.getContext()));
    entered.push_back(enter(original, argument));
    for (auto [dim, size] : llvm::enumerate(prim::shapeOf(original))) {
      if (size.isConstant()) continue;
      Value& known = size.same(Size::symbol(size.lastSymbol())) ? symbols_[size.lastSymbol()]
                                                                : formulas_[toString(size)];
      if (!known) known = extentOf(argument, int64_t(dim));
    }
  }
  for (Value original : inlineBlock(function_.front(), entered)) {
    NamedAttrList attributes(function_.getResultAttrDict(left.size()));
    describe(attributes, original, left.emplace_back(leave(original)));
    resultAttributes.push_back(attributes.getDictionary(builder_.getContext()));
  }
  builder_.create<func::ReturnOp>(left);
  if (failed_) return false;
  prim::eraseDeadOps(*body);
  ops::replaceBody(function_, std::move(body));
  function_.setAllArgAttrs(argumentAttributes);
  function_.setAllResultAttrs(resultAttributes);
  return true;
}

Translator::Values Translator::translateKept(prim::CompositeOp op) {
  Operation* call =
      callKept(op, op->getAttrOfType<StringAttr>(attribute::kDefinition),
               llvm::map_to_vector(op.getInputs(), [&](Value input) { return leave(input); }),
               llvm::map_to_vector(op.getResults(),
                                   [&](Value result) -> Type { return outerTypeOf(result); }));
  Values results;
  for (auto [original, result] : llvm::zip(op.getResults(), call->getResults()))
    results.push_back(enter(original, result));
  return results;
}

void Translator::describe(NamedAttrList& attributes, Value original, Value outer) {
  auto type = cast<ShapedType>(outer.getType());
  if (dtypeOfElement(type.getElementType()) != prim::dtypeOf(original))
    attributes.set(attribute::kDType, builder_.getStringAttr(toString(prim::dtypeOf(original))));
  if (type.getRank() != prim::rankOf(original))
    attributes.set(attribute::kShape, ints(cast<ShapedType>(original.getType()).getShape()));
}

RankedTensorType Translator::typeOf(const Shape& shape, DType dtype) {
  RankedTensorType type = prim::tensorType(builder_.getContext(), shape, dtype);
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

Translator::Values Translator::lookup(ValueRange originals) const {
  return llvm::map_to_vector(originals, [&](Value original) { return lookup(original); });
}

Value Translator::symbol(int number) const {
  require(symbols_.contains(number), "a dynamic size is not that of any argument");
  return symbols_.at(number);
}

ValueRange Translator::inlineBlock(Block& from, ValueRange arguments) {
  Location outer = builder_.getLoc();
  for (auto [original, argument] : llvm::zip(from.getArguments(), arguments))
    values_[original] = argument;
  for (Operation& op : from.without_terminator()) {
    builder_.setLoc(op.getLoc());
    Values results;
    try {
      auto composite = dyn_cast<prim::CompositeOp>(op);
      results = composite && composite.isKept() ? translateKept(composite) : translate(&op);
    } catch (const Error& error) {
      emitError(op.getLoc(), error.what());
      failed_ = true;
      // Stand-ins, so that the ops that follow are still tried.
      for (Value result : op.getResults())
        results.push_back(
            builder_.create<UnrealizedConversionCastOp>(typeOf(result), ValueRange()).getResult(0));
    }
    for (auto [original, result] : llvm::zip(op.getResults(), results)) values_[original] = result;
  }
  builder_.setLoc(outer);
  return from.back().getOperands();
}

void Translator::fillRegion(Region& region, TypeRange arguments,
                            function_ref<void(ValueRange)> fill) {
  OpBuilder::InsertionGuard guard(builder_);
  fill(builder_
           .createBlock(&region, {}, arguments,
                        SmallVector<Location>(arguments.size(), builder_.getLoc()))
           ->getArguments());
}

Operation* Translator::create(StringRef name, ValueRange operands, TypeRange results,
                              Attributes attributes, int regions) {
  OperationState state(builder_.getLoc(), name, operands, results);
  for (auto [key, value] : attributes) state.addAttribute(key, value);
  while (regions--) state.addRegion();
  return static_cast<OpBuilder&>(builder_).create(state);
}

DenseElementsAttr Translator::splat(ShapedType type, prim::Number number) {
  DType dtype = dtypeOfElement(type.getElementType()).value();
  return DenseElementsAttr::get(type, prim::numberAttr(builder_.getContext(), number, dtype));
}

}  // namespace lazuli::targets
