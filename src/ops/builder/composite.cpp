#include "ops/builder/composite.h"

#include <llvm/ADT/ScopeExit.h>

#include "ir/prim.h"
#include "ops/builder/emission.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

Attribute attributeOf(Builder& builder, bool flag) { return builder.getBoolAttr(flag); }
Attribute attributeOf(Builder& builder, int64_t count) { return builder.getI64IntegerAttr(count); }
Attribute attributeOf(Builder& builder, double real) { return builder.getF64FloatAttr(real); }
Attribute attributeOf(Builder& builder, const Ints& list) {
  return builder.getDenseI64ArrayAttr(list);
}

DictionaryAttr dictionaryOf(Builder& builder, const std::vector<CompositeSetting>& settings) {
  NamedAttrList list;
  for (const auto& [name, value] : settings)
    list.set(name, std::visit([&](const auto& each) { return attributeOf(builder, each); }, value));
  return list.getDictionary(builder.getContext());
}

}  // namespace

Tensors composite(std::string_view kind, const std::vector<CompositeInput>& inputs,
                  std::vector<CompositeSetting> settings, const std::function<Tensors()>& define) {
  Emission* emission = currentEmission();
  auto isOfComplex = [](CompositeInput input) {
    return input.tensor && isComplex(input.tensor->dtype);
  };
  if (!emission || llvm::any_of(inputs, isOfComplex)) return define();
  OpBuilder& builder = emission->builder;
  auto definition = std::make_unique<Block>();
  SmallVector<Value> operands;
  SmallVector<StringRef> roles;
  std::vector<std::pair<Tensor*, Tensor>> originals;
  auto restore = llvm::make_scope_exit([&] {
    for (auto& [tensor, original] : originals) *tensor = original;
  });
  for (auto [role, tensor] : inputs) {
    if (!tensor) continue;
    if (tensor->number && isFloat(tensor->dtype)) {
      settings.push_back({role, tensor->constant().value()});
      continue;
    }
    roles.push_back(role);
    Value outer = operands.emplace_back(toValue(*tensor));
    originals.emplace_back(tensor, *tensor);
    tensor->number.reset();
    tensor->value = definition->addArgument(outer.getType(), outer.getLoc()).getAsOpaquePointer();
  }

  Tensors results;
  {
    OpBuilder::InsertionGuard outside(builder);
    builder.setInsertionPointToEnd(definition.get());
    results = define();
    builder.create<prim::YieldOp>(emission->location, llvm::map_to_vector(results, toValue));
  }
  prim::eraseDeadOps(*definition);
  for (unsigned i = operands.size(); i-- > 0;) {
    if (!definition->getArgument(i).use_empty()) continue;
    definition->eraseArgument(i);
    operands.erase(operands.begin() + i);
    roles.erase(roles.begin() + i);
  }
  auto op = builder.create<prim::CompositeOp>(
      emission->location, definition->back().getOperandTypes(), builder.getStringAttr(kind),
      operands, builder.getStrArrayAttr(roles), dictionaryOf(builder, settings));
  op.getDefinition().push_back(definition.release());
  for (auto [result, value] : llvm::zip(results, op.getResults()))
    result.value = value.getAsOpaquePointer();
  return results;
}

}  // namespace lazuli::ops
