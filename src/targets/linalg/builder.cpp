#include "targets/linalg/builder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "targets/linalg/scalars.h"

using namespace mlir;

namespace lazuli::targets {

using prim::dtypeOf;
using prim::rankOf;
using prim::shapeOf;

RankedTensorType LinalgBuilder::typeOf(const Shape& shape, DType dtype) {
  return Translator::typeOf(shape, dtype == DType::UInt8 ? DType::Int8 : dtype);
}

Value LinalgBuilder::extentOf(Value argument, int64_t dim) {
  return builder_.create<tensor::DimOp>(argument, dim);
}

// ---- Pieces

Value LinalgBuilder::castTo(Value value, Type type) {
  return value.getType() == type ? value : builder_.create<tensor::CastOp>(type, value);
}

Value LinalgBuilder::indexOf(Size size) {
  if (Value given = givenExtent(size)) return given;
  return size.fold<Value>(
      [&](int64_t number) -> Value { return builder_.create<arith::ConstantIndexOp>(number); },
      [&](int number) { return symbol(number); },
      [&](char operation, Value a, Value b, std::span<const Size>) {
        return operation == '+'   ? builder_.createOrFold<arith::AddIOp>(a, b)
               : operation == '*' ? builder_.createOrFold<arith::MulIOp>(a, b)
               : operation == 'm' ? builder_.createOrFold<arith::MaxSIOp>(a, b)
                                  : builder_.createOrFold<arith::FloorDivSIOp>(a, b);
      });
}

SmallVector<OpFoldResult> LinalgBuilder::mixed(const Shape& sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) {
    return size.isConstant() ? OpFoldResult(builder_.getIndexAttr(size.example())) : indexOf(size);
  });
}

Type LinalgBuilder::elementOf(DType dtype) { return typeOf({}, dtype).getElementType(); }

Value LinalgBuilder::empty(const Shape& shape, DType dtype) {
  return builder_.create<tensor::EmptyOp>(mixed(shape), elementOf(dtype));
}

Value LinalgBuilder::number(prim::Number value, DType dtype) {
  return builder_.create<arith::ConstantOp>(
      splat(typeOf({}, dtype), value).getSplatValue<TypedAttr>());
}

Value LinalgBuilder::scalar(Value original) {
  std::optional<prim::Number> known = prim::splatOf(original);
  return known ? number(*known, dtypeOf(original))
               : builder_.create<tensor::ExtractOp>(lookup(original), ValueRange());
}

Value LinalgBuilder::filled(const Shape& shape, DType dtype, prim::Number value) {
  return builder_.create<linalg::FillOp>(number(value, dtype), empty(shape, dtype)).getResult(0);
}

LinalgBuilder::Indices LinalgBuilder::loops(int64_t begin, int64_t end) {
  return llvm::map_to_vector(range(begin, end),
                             [&](int64_t dim) { return builder_.getAffineDimExpr(dim); });
}

Value LinalgBuilder::generic(int64_t count, ArrayRef<Access> accesses, Body body) {
  Values tensors;
  SmallVector<AffineMap> maps;
  // A number, such as a size, needs no tensor. The others' places are null.
  Values numbers;
  for (const Access& access : accesses) {
    auto boxed = access.tensor.getDefiningOp<tensor::FromElementsOp>();
    bool isNumber = boxed && access.indices.empty() && &access != &accesses.back();
    numbers.push_back(isNumber ? boxed.getElements()[0] : Value());
    if (isNumber) continue;
    tensors.push_back(access.tensor);
    maps.push_back(AffineMap::get(count, 0, access.indices, builder_.getContext()));
  }
  auto iterators = llvm::map_to_vector(range(0, count), [&](int64_t dim) {
    return maps.back().isFunctionOfDim(dim) ? utils::IteratorType::parallel
                                            : utils::IteratorType::reduction;
  });
  Value result = tensors.pop_back_val();
  auto op = builder_.create<linalg::GenericOp>(result.getType(), tensors, result, maps, iterators);
  tensors.push_back(result);
  auto elements =
      llvm::map_to_vector(tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
  fillRegion(op.getRegion(), elements, [&](ValueRange scalars) {
    for (auto next = scalars.begin(); Value& number : numbers)
      if (!number) number = *next++;
    builder_.create<linalg::YieldOp>(body(numbers));
  });
  return op.getResult(0);
}

Value LinalgBuilder::elementwise(Value result, SmallVector<Access> accesses, Body body) {
  accesses.push_back({empty(shapeOf(result), dtypeOf(result)), loops(0, rankOf(result))});
  return generic(rankOf(result), accesses, body);
}

Value LinalgBuilder::copy(Value result, const Access& from) {
  return elementwise(result, {from}, [](ValueRange scalars) { return scalars[0]; });
}

LinalgBuilder::Access LinalgBuilder::throughBroadcast(Value original) {
  auto repeat = original.getDefiningOp<prim::BroadcastOp>();
  Value source = repeat ? repeat.getInput() : original;
  Access access{lookup(source), loops(rankOf(original) - rankOf(source), rankOf(original))};
  Shape from = shapeOf(source), to = shapeOf(original);
  for (auto [index, before, after] :
       llvm::zip(llvm::reverse(access.indices), llvm::reverse(from), llvm::reverse(to)))
    if (before.same(1) && !after.same(1)) index = builder_.getAffineConstantExpr(0);
  return access;
}

Value LinalgBuilder::apply(Fn fn, DType dtype, ValueRange inputs) {
  return applyScalar(builder_, fn, dtype, elementOf(dtype), inputs);
}

Value LinalgBuilder::reshape(Value x, const Shape& from, const Shape& to, DType dtype) {
  if (same(from, to)) return x;
  if (numel(from).same(0)) return empty(to, dtype);
  SmallVector<ReassociationIndices> joins, splits;
  Shape middle;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    auto [nextI, nextJ] = nextBorder(from, to, i, j);
    joins.emplace_back(llvm::to_vector(llvm::seq<int64_t>(int64_t(i), int64_t(nextI))));
    splits.emplace_back(llvm::to_vector(llvm::seq<int64_t>(int64_t(j), int64_t(nextJ))));
    middle.push_back(numel(permuted(to, {splits.back().begin(), splits.back().end()})));
    i = nextI, j = nextJ;
  }
  if (joins.size() < from.size()) x = builder_.create<tensor::CollapseShapeOp>(x, joins);
  x = castTo(x, typeOf(middle, dtype));
  if (splits.size() == to.size()) return x;
  return builder_.create<tensor::ExpandShapeOp>(typeOf(to, dtype), x, splits, mixed(to));
}

std::pair<size_t, size_t> LinalgBuilder::nextBorder(const Shape& from, const Shape& to,
                                                    size_t first, size_t second) {
  Size before = 1;
  for (size_t i = first + 1; i < from.size(); ++i) {
    before *= from[i - 1];
    Size after = 1;
    for (size_t j = second + 1; j < to.size(); ++j)
      if ((after *= to[j - 1]).same(before)) return {i, j};
  }
  return {from.size(), to.size()};
}

Value LinalgBuilder::pad(Value x, const Shape& shape, const Shape& low, const Shape& padded,
                         DType dtype, Value fill) {
  if (same(shape, padded)) return x;
  Shape high;
  for (auto [extent, front, whole] : llvm::zip(shape, low, padded))
    high.push_back(whole - extent - front);
  return builder_.create<tensor::PadOp>(typeOf(padded, dtype), x, mixed(low), mixed(high), fill);
}

Value LinalgBuilder::element(Value tensor, ValueRange at) {
  return builder_.create<tensor::ExtractOp>(tensor, at);
}

Value LinalgBuilder::asIndex(Value integer) {
  return builder_.create<arith::IndexCastOp>(builder_.getIndexType(), integer);
}

}  // namespace lazuli::targets
