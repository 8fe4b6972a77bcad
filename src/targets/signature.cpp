#include "targets/signature.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <map>

#include "backend/module.h"
#include "ir/attributes.h"
#include "ir/torch.h"
#include "ops/lower.h"
#include "targets/symbols.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

template <typename T>
std::vector<T> parseAll(Attribute attribute) {
  std::vector<T> parsed;
  auto list = dyn_cast_or_null<ArrayAttr>(attribute);
  for (Attribute element : list ? list.getValue() : ArrayRef<Attribute>()) {
    auto text = dyn_cast<StringAttr>(element);
    std::optional<T> value = text ? T::parse(text.getValue()) : std::nullopt;
    require(value.has_value(), "the function has a malformed size or guard");
    parsed.push_back(*value);
  }
  return parsed;
}

Port portOf(Type type, DictionaryAttr given) {
  NamedAttrList attributes(given);
  Port port{};
  std::optional<DType> stored;
  if (auto tensor = dyn_cast<torch_ir::ValueTensorType>(type)) {
    stored = dtypeOfElement(tensor.getElement());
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
  port.isKey = bool(attributes.get(attribute::kKey));
  port.isWeight = bool(attributes.get(attribute::kWeight));
  if (auto name = dyn_cast_or_null<StringAttr>(attributes.get(attribute::kName)))
    port.name = name.str();
  auto updated = dyn_cast_or_null<IntegerAttr>(attributes.get(attribute::kUpdates));
  port.updates = updated ? int64_t(updated.getValue().getLimitedValue(INT32_MAX)) : -1;
  port.sizes = parseAll<Size>(attributes.get(attribute::kSizes));
  return port;
}

}  // namespace

Signature::Signature(Module& module) {
  module.transform([](OpPassManager& passes) { passes.addPass(ops::createReturnMutations()); });
  func::FuncOp function = module.function();
  Symbols(function).record(function, {});
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    arguments.push_back(portOf(type, function.getArgAttrDict(number)));
  for (auto [number, type] : llvm::enumerate(function.getResultTypes())) {
    results.push_back(portOf(type, function.getResultAttrDict(number)));
    require(results.back().updates < std::ssize(arguments),
            "a result updates an argument that is missing");
  }
  guards = parseAll<Guard>(function->getAttr(attribute::kGuards));
}

void Signature::checkSizes(const std::vector<Ints>& shapes) const {
  Ints symbols;
  std::string found;
  for (auto [port, shape] : llvm::zip(arguments, shapes)) {
    for (auto [size, extent] : llvm::zip(port.sizes, shape)) {
      int symbol = size.lastSymbol();
      if (symbol < 0) continue;
      symbols.resize(std::max<size_t>(symbols.size(), symbol + 1), -1);
      require(symbols[symbol] < 0 || symbols[symbol] == extent,
              "an argument of shape {} should be {}, where {} is {}", toShape(shape), port.sizes,
              size, symbols[symbol]);
      if (symbols[symbol] < 0) found += std::format(", {} = {} in {}", size, extent, port.sizes);
      symbols[symbol] = extent;
    }
  }
  for (const Guard& guard : guards)
    require(std::max(guard.left.lastSymbol(), guard.right.lastSymbol()) < std::ssize(symbols) &&
                guard.holds(symbols),
            "the module needs {}{}", toString(guard),
            found.empty() ? "" : ", but got" + found.substr(1));
}

}  // namespace lazuli::targets
