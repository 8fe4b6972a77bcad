#include "targets/weights.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/AsmState.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include "ir/attributes.h"
#include "ir/module.h"
#include "ir/prim.h"
#include "ir/torch.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

constexpr int64_t kLargestInline = 64;

DType dtypeOf(ShapedType type) {
  std::optional<DType> dtype = dtypeOfElement(type.getElementType());
  require(dtype && type.hasStaticShape(), "a constant has a type that PyTorch lacks");
  return *dtype;
}

Weight own(DType dtype, ShapedType type, std::vector<std::byte> bytes) {
  auto held = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return {dtype, type.getShape().vec(), {held, held->data()}};
}

/// The same elements in the type that a target gave them.
ElementsAttr retyped(ElementsAttr elements, ShapedType type) {
  Weight weight = readWeight(elements);
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  std::string name = nameOfWeight(elements);
  if (byteWidth(weight.dtype) == byteWidth(dtypeOf(type))) {
    if (resource && weight.dtype != DType::Bool)
      return DenseResourceElementsAttr::get(type, resource.getRawHandle());
    return elements.getType() == type && !resource ? elements : writeWeight(weight, type, name);
  }
  std::vector<std::byte> narrow(type.getNumElements() * sizeof(int32_t));
  for (int64_t i = 0, wide = 0; i < type.getNumElements(); ++i) {
    std::memcpy(&wide, weight.data.get() + i * sizeof(wide), sizeof(wide));
    require(wide == int32_t(wide), "the weight {} holds {}, which does not fit 32 bits", name,
            wide);
    reinterpret_cast<int32_t*>(narrow.data())[i] = int32_t(wide);
  }
  return writeWeight(own(DType::Int32, type, std::move(narrow)), type, name);
}

/// The type of the elements of a constant that has `type`.
ShapedType storageOf(Type type) {
  auto tensor = dyn_cast<torch_ir::ValueTensorType>(type);
  return tensor ? RankedTensorType::get(tensor.getExtents(), tensor.getElement())
                : dyn_cast<ShapedType>(type);
}

ElementsAttr elementsToLift(Operation* op) {
  for (const Target* target : kTargets) {
    if (op->getName().getStringRef() != target->constantOp || op->getNumResults() != 1) continue;
    auto elements = op->getAttrOfType<ElementsAttr>(target->constantAttribute);
    if (!elements || target == &kTorch || isa<DenseResourceElementsAttr>(elements)) return elements;
    if (elements.getNumElements() > kLargestInline && !elements.isSplat() &&
        isa<func::FuncOp>(op->getParentOp()))
      return elements;
  }
  return {};
}

}  // namespace

Weight readWeight(ElementsAttr elements, const std::shared_ptr<const void>& owner) {
  ShapedType type = elements.getShapedType();
  DType dtype = dtypeOf(type);
  size_t width = byteWidth(dtype), bytes = type.getNumElements() * width;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    require(resource.getData().size() == bytes,
            "the resource {} has {} bytes, but its type needs {}",
            resource.getRawHandle().getKey().str(), resource.getData().size(), bytes);
    return {dtype,
            type.getShape().vec(),
            {owner, reinterpret_cast<const std::byte*>(resource.getData().data())}};
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(elements);
  require(bool(dense), "a constant must be dense");
  const auto* raw = reinterpret_cast<const std::byte*>(dense.getRawData().data());
  if (dtype != DType::Bool && !dense.isSplat()) return {dtype, type.getShape().vec(), {owner, raw}};
  std::vector<std::byte> copy(bytes);
  for (size_t i = 0; i < bytes; ++i)
    copy[i] = dtype == DType::Bool ? std::byte(dense.getValues<bool>()[i]) : raw[i % width];
  return own(dtype, type, std::move(copy));
}

ElementsAttr writeWeight(const Weight& weight, ShapedType type, std::string name) {
  size_t count = type.getNumElements();
  // Tools disagree on how the bools of a resource are packed.
  if (weight.dtype == DType::Bool)
    return DenseElementsAttr::get(
        type, ArrayRef(reinterpret_cast<const bool*>(weight.data.get()), count));
  std::ranges::replace_if(name, [](char letter) { return !llvm::isAlnum(letter); }, '_');
  ArrayRef bytes(reinterpret_cast<const char*>(weight.data.get()), count * byteWidth(weight.dtype));
  if (count == 0) return DenseElementsAttr::getFromRawBuffer(type, bytes);
  // MLIR's tools refuse bytecode that asks for more alignment than their buffer happens to have.
  return DenseResourceElementsAttr::get(
      type, name.starts_with('_') ? name : "_" + name,
      HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, alignof(int64_t)));
}

std::string nameOfWeight(ElementsAttr elements) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  return resource ? resource.getRawHandle().getKey().str() : "constant";
}

ElementsAttr carriedBy(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return function
             ? function.getArgAttrOfType<ElementsAttr>(argument.getArgNumber(), attribute::kValue)
             : nullptr;
}

Value addWeight(func::FuncOp function, const Weight& weight, std::string name, Location location) {
  Builder builder(function);
  ShapedType type = prim::tensorType(function.getContext(), toShape(weight.shape), weight.dtype);
  (void)function.insertArgument(function.getNumArguments(), type,
                                builder.getDictionaryAttr(builder.getNamedAttr(
                                    attribute::kValue, writeWeight(weight, type, std::move(name)))),
                                location);
  return function.getArguments().back();
}

void liftWeights(func::FuncOp function) {
  Builder builder(function);
  Block& body = function.front();
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  std::vector<Operation*> constants;
  function.walk([&](Operation* op) {
    if (elementsToLift(op)) constants.push_back(op);
  });
  for (Operation* op : constants) {
    ElementsAttr elements = elementsToLift(op);
    Type type = op->getResult(0).getType();
    require(storageOf(type) && storageOf(type).getShape() == elements.getShapedType().getShape() &&
                dtypeOf(storageOf(type)) == dtypeOf(elements.getShapedType()),
            "a constant's elements do not have its type");
    attributes.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(attribute::kValue, elements)));
    op->getResult(0).replaceAllUsesWith(body.addArgument(type, op->getLoc()));
    op->erase();
  }
  function.setType(builder.getFunctionType(body.getArgumentTypes(), function.getResultTypes()));
  function.setAllArgAttrs(attributes);
}

void embedWeights(func::FuncOp function, const Target& target) {
  OpBuilder builder(function.getBody());
  llvm::BitVector embedded(function.getNumArguments());
  for (BlockArgument argument : function.getArguments()) {
    auto elements =
        function.getArgAttrOfType<ElementsAttr>(argument.getArgNumber(), attribute::kValue);
    if (!elements) continue;
    embedded.set(argument.getArgNumber());
    if (argument.use_empty()) continue;
    OperationState state(function.getLoc(), target.constantOp);
    state.addTypes(argument.getType());
    elements = retyped(elements, storageOf(argument.getType()));
    // Other tools fold a single number into its uses, and crash if it is a resource.
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
        resource && (!target.hasResources || resource.getNumElements() == 1))
      elements = DenseElementsAttr::getFromRawBuffer(resource.getType(), resource.getData());
    state.addAttribute(target.constantAttribute, elements);
    argument.replaceAllUsesWith(builder.create(state)->getResult(0));
  }
  for (unsigned i = 0; i < function.getNumResults(); ++i) {
    auto updated = function.getResultAttrOfType<IntegerAttr>(i, attribute::kUpdates);
    if (!updated) continue;
    int64_t gone = llvm::count_if(embedded.set_bits(),
                                  [&](int64_t number) { return number < updated.getInt(); });
    function.setResultAttr(i, attribute::kUpdates,
                           builder.getI64IntegerAttr(updated.getInt() - gone));
  }
  (void)function.eraseArguments(embedded);
}

void attachWeight(Module& module, unsigned argument, const std::string& name,
                  const Weight& weight) {
  func::FuncOp function = module.function();
  function.setArgAttr(
      argument, attribute::kValue,
      writeWeight(weight, storageOf(function.getArgument(argument).getType()), name));
}

std::vector<Weight> detachWeights(const std::shared_ptr<Module>& module) {
  func::FuncOp function = module->function();
  unsigned first = function.getNumArguments();
  liftWeights(function);
  std::vector<Weight> weights;
  for (unsigned number = first; number < function.getNumArguments(); ++number)
    weights.push_back(
        readWeight(function.getArgAttrOfType<ElementsAttr>(number, attribute::kValue), module));
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  std::fill(attributes.begin() + first, attributes.end(),
            DictionaryAttr::get(function.getContext()));
  function.setAllArgAttrs(attributes);
  return weights;
}

}  // namespace lazuli::targets
