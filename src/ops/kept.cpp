#include "ops/kept.h"

#include <llvm/ADT/StringExtras.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "ops/builder/emission.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

/// Null for none, and for what is known only at run time.
Attribute settingOf(Builder& builder, const Operand& argument) {
  if (argument.text()) return builder.getStringAttr(*argument.text());
  if (argument.list()) {
    auto elements = llvm::map_to_vector(
        *argument.list(), [&](const Operand& element) { return settingOf(builder, element); });
    return llvm::is_contained(elements, nullptr) ? nullptr : builder.getArrayAttr(elements);
  }
  const Tensor* tensor = argument.tensor();
  if (!tensor || !tensor->number) return {};
  if (const auto* flag = std::get_if<bool>(&*tensor->number)) return builder.getBoolAttr(*flag);
  if (const auto* real = std::get_if<double>(&*tensor->number))
    return builder.getF64FloatAttr(*real);
  Size size = std::get<Size>(*tensor->number);
  return size.isConstant() ? builder.getI64IntegerAttr(size.example()) : nullptr;
}

Operand declaredResult(Type declared) {
  auto type = dyn_cast<torch_ir::ValueTensorType>(declared);
  require(type && !ShapedType::isDynamicShape(type.getExtents()),
          "without a definition, its results must be tensors of fixed sizes");
  return Tensor(toShape(type.getExtents().vec()), *torchDTypeOfElement(type.getElement()));
}

}  // namespace

Operand::List keep(Operation* op, const std::vector<std::string>& names, Operand::List arguments,
                   const std::function<Operand::List(const Operand::List&)>& define) {
  Emission& emission = *currentEmission();
  OpBuilder& builder = emission.builder;
  Location location = emission.location;
  Region definition;
  Block& body = definition.emplaceBlock();
  SmallVector<Value> inputs;
  SmallVector<StringRef> roles;
  NamedAttrList settings;
  std::vector<std::string> given;
  for (auto [name, argument] : llvm::zip(names, arguments)) {
    if (Attribute setting = settingOf(builder, argument)) {
      settings.set(name, setting);
      continue;
    }
    if (argument.tensor()) given.push_back(name);
    for (size_t i = 0; argument.list() && i < argument.list()->size(); ++i)
      if (!(*argument.list())[i].isNone()) given.push_back(std::format("{}[{}]", name, i));
    forEachTensor(argument, [&](Tensor& tensor) {
      roles.push_back(name);
      Value inner = body.addArgument(inputs.emplace_back(toValue(tensor)).getType(), location);
      if (!tensor.number) tensor.value = inner.getAsOpaquePointer();
    });
  }

  // Where some are None, their order does not tell.
  settings.set(attribute::kOperands, builder.getStringAttr(llvm::join(given, ", ")));

  Operand::List results;
  std::vector<Tensor*> outputs;
  SmallVector<Type> types;
  {
    OpBuilder::InsertionGuard outside(builder);
    builder.setInsertionPointToEnd(&body);
    if (define)
      results = define(arguments);
    else
      llvm::append_range(results, llvm::map_range(op->getResultTypes(), declaredResult));
    for (Operand& result : results)
      forEachTensor(result, [&](Tensor& tensor) {
        if (tensor.number) return;
        outputs.push_back(&tensor);
        types.push_back(prim::tensorType(op->getContext(), tensor.shape, tensor.dtype));
      });
    if (define)
      builder.create<prim::YieldOp>(
          location, llvm::map_to_vector(outputs, [](Tensor* tensor) { return toValue(*tensor); }));
  }
  prim::eraseDeadOps(body);
  for (Operation& inner : body)
    for (Value used : inner.getOperands())
      require(used.getParentBlock() == &body,
              "cannot be kept, since it draws random numbers or reads beyond its arguments");
  auto kept = builder.create<prim::CompositeOp>(
      location, types, builder.getStringAttr(torch_ir::schemaName(op)), inputs,
      builder.getStrArrayAttr(roles), settings.getDictionary(op->getContext()));
  if (define) kept.getDefinition().takeBody(definition);
  for (auto [output, value] : llvm::zip(outputs, kept.getResults())) {
    output->value = value.getAsOpaquePointer();
    output->layout.base.reset();
  }
  return results;
}

}  // namespace lazuli::ops
