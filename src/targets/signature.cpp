#include "targets/signature.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <map>

#include "ir/attributes.h"
#include "ir/module.h"
#include "ir/torch.h"
#include "ops/lower.h"
#include "targets/symbols.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

Port portOf(Type type, DictionaryAttr given) {
  NamedAttrList attributes(given);
  Port port{};
  std::optional<DType> stored;
  if (auto tensor = dyn_cast<torch_ir::ValueTensorType>(type)) {
    stored = torchDTypeOfElement(tensor.getElement());
    port.shape = tensor.getExtents().vec();
  } else if (auto tensor = dyn_cast<RankedTensorType>(type); tensor && !tensor.getEncoding()) {
    stored = dtypeOfElement(tensor.getElementType());
    port.shape = tensor.getShape().vec();
  } else if (isa<torch_ir::IntType, torch_ir::RealType, torch_ir::BoolType>(type)) {
    stored = isa<torch_ir::IntType>(type)    ? DType::Int64
             : isa<torch_ir::RealType>(type) ? DType::Float64
                                             : DType::Bool;
    port.isNumber = true;
  }
  require(stored.has_value(), "the function must take and give ranked tensors of PyTorch's dtypes");
  port.dtype = port.stored = *stored;
  std::ranges::replace(port.shape, ShapedType::kDynamic, -1);
  if (auto name = dyn_cast_or_null<StringAttr>(attributes.get(attribute::kDType)))
    for (DType dtype : {DType::UInt8, DType::Int64, DType::Float64})
      if (toString(dtype) == name.getValue()) port.dtype = dtype;
  if (auto shape = dyn_cast_or_null<DenseI64ArrayAttr>(attributes.get(attribute::kShape))) {
    require(port.shape == Ints{numel(toShape(shape.asArrayRef().vec())).example()},
            "a folded shape does not fit its vector");
    port.shape = shape.asArrayRef().vec();
    port.isFlat = true;
  }
  if (Attribute order = attributes.get(attribute::kDimOrder)) {
    if (auto list = dyn_cast<DenseI64ArrayAttr>(order)) port.dimOrder = list.asArrayRef().vec();
    if (auto vector = dyn_cast<DenseIntElementsAttr>(order); vector && vector.size() <= 64)
      for (const APInt& dim : vector) port.dimOrder.push_back(int64_t(dim.getLimitedValue(64)));
    require(std::ranges::is_permutation(
                port.dimOrder, llvm::to_vector(llvm::seq<int64_t>(std::ssize(port.shape)))),
            "an order of dimensions does not fit its argument");
  }
  if (auto names = dyn_cast_or_null<ArrayAttr>(attributes.get(attribute::kDimNames)))
    for (Attribute each : names)
      if (auto name = dyn_cast<StringAttr>(each)) port.dimNames.push_back(name.str());
  port.isComplex = attributes.get(attribute::kComplex) && isFloat(port.dtype) &&
                   !port.shape.empty() && port.shape.back() == 2;
  port.isKey = bool(attributes.get(attribute::kKey));
  port.isWeight = bool(attributes.get(attribute::kWeight));
  if (auto name = dyn_cast_or_null<StringAttr>(attributes.get(attribute::kName)))
    port.name = name.str();
  auto updated = dyn_cast_or_null<IntegerAttr>(attributes.get(attribute::kUpdates));
  port.updates = updated ? int64_t(updated.getValue().getLimitedValue(INT32_MAX)) : -1;
  port.sizes = parseEach<Size>(attributes.get(attribute::kSizes));
  return port;
}

}  // namespace

Signature::Signature(Module& module) {
  module.transform([](OpPassManager& passes) { passes.addPass(ops::createReturnMutations()); });
  func::FuncOp function = module.function();
  Symbols symbols(function);
  symbols.record(function, SizeScope(symbols.hints(), symbols.ranges()));
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    arguments.push_back(portOf(type, function.getArgAttrDict(number)));
  for (auto [number, type] : llvm::enumerate(function.getResultTypes())) {
    results.push_back(portOf(type, function.getResultAttrDict(number)));
    require(results.back().updates < std::ssize(arguments),
            "a result updates an argument that is missing");
  }
  rules = sizeRulesOf(function);
}

void Signature::checkSizes(const std::vector<Ints>& shapes) const {
  require(shapes.size() == arguments.size(), "expected a shape for each argument");
  Ints symbols = rules.unknownSymbols();
  for (auto [number, port, shape] : llvm::enumerate(arguments, shapes))
    rules.bind(symbols, port.name.empty() ? std::format("arg{}", number) : port.name, port.sizes,
               shape);
  rules.check(symbols);
}

}  // namespace lazuli::targets
