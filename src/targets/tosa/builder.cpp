#include "targets/tosa/builder.h"

#include <mlir/Dialect/Tosa/IR/TosaOps.h>

using namespace mlir;

namespace lazuli::targets {
namespace {

int64_t product(ArrayRef<int64_t> extents) { return ShapedType::getNumElements(extents); }

}  // namespace

RankedTensorType TosaBuilder::typeOf(const Shape& shape, DType dtype) {
  DType carried = category(dtype) == 1      ? DType::Int32
                  : dtype == DType::Float64 ? DType::Float32
                                            : dtype;
  return Translator::typeOf(shape.size() > kHighestRank ? Shape{numel(shape)} : shape, carried);
}

Ints TosaBuilder::around(const Ints& shape, int64_t dim) {
  return {product(ArrayRef(shape).take_front(dim)), shape[dim],
          product(ArrayRef(shape).drop_front(dim + 1))};
}

TosaBuilder::Item TosaBuilder::emit(StringRef name, ValueRange operands, const Ints& shape,
                                    Type element, Attributes attributes) {
  return {
      create(("tosa." + name).str(), operands, RankedTensorType::get(shape, element), attributes)
          ->getResult(0),
      shape};
}

Value TosaBuilder::literal(StringRef name, Type type, Attribute values) {
  Value& known = literals_[{builder_.getBlock(), values}];
  if (!known) known = create(name, {}, type, {{"values", values}})->getResult(0);
  return known;
}

Value TosaBuilder::shapeValue(const Ints& values) {
  return literal("tosa.const_shape",
                 tosa::shapeType::get(builder_.getContext(), int(values.size())),
                 builder_.getIndexTensorAttr(values));
}

Value TosaBuilder::shaped(Value value, const Ints& shape) {
  if (shape.size() > kHighestRank) return shaped(value, {product(shape)});
  if (auto earlier = value.getDefiningOp<tosa::ReshapeOp>()) value = earlier.getInput1();
  auto type = llvm::cast<RankedTensorType>(value.getType());
  if (type.getShape() == ArrayRef(shape)) return value;
  auto fixed = value.getDefiningOp<tosa::ConstOp>();
  if (auto elements = fixed ? dyn_cast<DenseElementsAttr>(fixed.getValues()) : nullptr)
    return literal("tosa.const", type.clone(shape), elements.reshape(type.clone(shape)));
  return emit("reshape", {value, shapeValue(shape)}, shape, type.getElementType()).value;
}

TosaBuilder::Item TosaBuilder::constant(prim::Number number, Type element, size_t rank) {
  auto type = RankedTensorType::get(Ints(rank > kHighestRank ? 1 : rank, 1), element);
  return {literal("tosa.const", type, splat(type, number)), Ints(rank, 1)};
}

TosaBuilder::Item TosaBuilder::elementwise(StringRef name, ArrayRef<Item> operands, Type element) {
  Ints shape = operands[0].shape;
  for (const Item& operand : operands)
    for (auto [extent, own] : llvm::zip(shape, operand.shape)) extent = std::max(extent, own);
  bool isFlat = shape.size() > kHighestRank;
  Values values;
  for (const Item& operand : operands)
    values.push_back(shaped(isFlat && product(operand.shape) > 1 ? tile(operand, shape) : operand));
  if (!element) element = elementOf(operands.back());
  if (name == "mul") values.push_back(zero(builder_.getI8Type()));
  if (name == "negate") values.append(2, zero(element));
  SmallVector<std::pair<StringRef, Attribute>> attributes;
  if (name == "arithmetic_right_shift")
    attributes.emplace_back("round", builder_.getBoolAttr(false));
  return {emit(name, values, isFlat ? Ints{product(shape)} : shape, element, attributes).value,
          shape};
}

TosaBuilder::Item TosaBuilder::cast(const Item& x, Type element) {
  if (elementOf(x) == element) return x;
  auto widening = x.value.getDefiningOp<tosa::CastOp>();
  if (widening && elementOf(x).isF32() && element.isF16() &&
      getElementTypeOrSelf(widening.getInput()) == element)
    return {widening.getInput(), x.shape};
  return elementwise("cast", x, element);
}

TosaBuilder::Item TosaBuilder::eachDim(
    Item x, const Ints& starts, const Ints& shape,
    function_ref<Item(const Item&, const Ints&, const Ints&)> apply) {
  if (x.shape == shape) return x;
  if (shape.size() <= kHighestRank) return apply(x, starts, shape);
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (x.shape[dim] == shape[dim]) continue;
    Item before{x.value, around(x.shape, dim)};
    x.shape[dim] = shape[dim];
    x.value = apply(before, {0, starts[dim], 0}, around(x.shape, dim)).value;
  }
  return x;
}

TosaBuilder::Item TosaBuilder::tile(const Item& x, const Ints& shape) {
  return eachDim(x, shape, shape, [&](const Item& from, const Ints&, const Ints& to) {
    auto fixed = from.value.getDefiningOp<tosa::ConstOp>();
    if (auto same = fixed ? dyn_cast<SplatElementsAttr>(fixed.getValues()) : nullptr;
        same && to.size() == 1) {
      auto type = RankedTensorType::get(to, elementOf(x));
      return Item{literal("tosa.const", type, same.resizeSplat(type)), to};
    }
    Ints multiples;
    for (auto [before, after] : llvm::zip(from.shape, to)) multiples.push_back(after / before);
    return emit("tile", {shaped(from), shapeValue(multiples)}, to, elementOf(x));
  });
}

TosaBuilder::Item TosaBuilder::slice(const Item& x, const Ints& starts, const Ints& shape) {
  return eachDim(x, starts, shape, [&](const Item& from, const Ints& at, const Ints& to) {
    return emit("slice", {shaped(from), shapeValue(at), shapeValue(to)}, to, elementOf(x));
  });
}

TosaBuilder::Item TosaBuilder::pad(const Item& x, Value fill, const Ints& low, const Ints& shape) {
  return eachDim(x, low, shape, [&](const Item& from, const Ints& at, const Ints& to) {
    Ints margins;
    for (auto [before, front, after] : llvm::zip(from.shape, at, to))
      margins.insert(margins.end(), {front, after - before - front});
    return emit("pad", {shaped(from), shapeValue(margins), shaped(fill, {1})}, to, elementOf(x));
  });
}

TosaBuilder::Item TosaBuilder::transpose(Item x, const Ints& dims) {
  Ints shape = permuted(x.shape, dims), moved = dims;
  std::erase_if(moved, [&](int64_t dim) { return x.shape[dim] == 1; });
  if (llvm::is_sorted(moved)) return {x.value, shape};
  if (dims.size() <= kHighestRank)
    return emit(
        "transpose", shaped(x), shape, elementOf(x),
        {{"perms", builder_.getDenseI32ArrayAttr(SmallVector<int32_t>(dims.begin(), dims.end()))}});
  // Each dimension in turn goes past those that are before it and should not be.
  Ints order = range(0, std::ssize(dims));
  for (int64_t to = 0; to < std::ssize(dims); ++to) {
    int64_t from = llvm::find(order, dims[to]) - order.begin();
    Ints now = permuted(x.shape, order), parts = around(now, from);
    int64_t done = product(ArrayRef(now).take_front(to));
    x.value = transpose({x.value, {done, parts[0] / done, parts[1], parts[2]}}, {0, 2, 1, 3}).value;
    std::rotate(order.begin() + to, order.begin() + from, order.begin() + from + 1);
  }
  return {x.value, shape};
}

TosaBuilder::Item TosaBuilder::alongAxis(StringRef name, ArrayRef<Item> operands, int64_t dim,
                                         int64_t extent) {
  Ints shape = operands[0].shape;
  shape[dim] = extent;
  bool folds = shape.size() > kHighestRank;
  Values values;
  for (const Item& operand : operands)
    values.push_back(shaped(operand.value, folds ? around(operand.shape, dim) : operand.shape));
  return {emit(name, values, folds ? around(shape, dim) : shape, elementOf(operands[0]),
               {{"axis", builder_.getI32IntegerAttr(folds ? 1 : int32_t(dim))}})
              .value,
          shape};
}

TosaBuilder::Item TosaBuilder::concat(ArrayRef<Item> parts, int64_t dim) {
  constexpr size_t kLongestList = 64;
  if (parts.size() == 1) return parts[0];
  if (size_t half = parts.size() / 2; parts.size() > kLongestList)
    return concat({concat(parts.take_front(half), dim), concat(parts.drop_front(half), dim)}, dim);
  int64_t extent = 0;
  for (const Item& part : parts) extent += part.shape[dim];
  return alongAxis("concat", parts, dim, extent);
}

}  // namespace lazuli::targets
