#include "ops/builder/primitives.h"
#include "support/limits.h"

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ops/builder/check_count.h"
#include "ops/builder/complex.h"
#include "ops/builder/dims.h"
#include "ops/builder/emission.h"

namespace lazuli::ops {
namespace {

thread_local Emission* current = nullptr;

mlir::Value lower(const Tensor& tensor) { return toValue(tensor); }
llvm::SmallVector<mlir::Value> lower(const Tensors& tensors) {
  return llvm::map_to_vector(tensors, toValue);
}
const auto& lower(const auto& attribute) { return attribute; }

using Part = Tensor (*)(const Tensor&);

Tensor partOf(const Tensor& tensor, Part part) {
  return isComplex(tensor.dtype) ? part(tensor) : tensor;
}
Tensors partOf(Tensors tensors, Part part) {
  for (Tensor& tensor : tensors) tensor = partOf(tensor, part);
  return tensors;
}
const auto& partOf(const auto& attribute, Part) { return attribute; }

void requireLinear(std::optional<Fn> fn, DType dtype) {
  require(!isComplex(dtype) || fn.value_or(Fn::Add) == Fn::Add, "is not defined for {}", dtype);
}

template <typename Op, typename... Args>
Tensor emit(Shape shape, DType dtype, const Args&... args) {
  requireWithinLimits(shape);
  if (!current) return {std::move(shape), dtype};
  require(++current->emitted <= kMostOps, "the graph has more than {} primitives", kMostOps);
  mlir::Type type = prim::tensorType(current->builder.getContext(), shape, dtype);
  mlir::Value value = current->builder.createOrFold<Op>(current->location, type, lower(args)...);
  return {std::move(shape), dtype, value.getAsOpaquePointer()};
}

/// For an op that treats the two parts of complex numbers alike.
template <typename Op, typename... Args>
Tensor emitByParts(Shape shape, DType dtype, const Args&... args) {
  if (!isComplex(dtype)) return emit<Op>(std::move(shape), dtype, args...);
  auto emitPart = [&](Part part) {
    return emit<Op>(shape, partType(dtype), partOf(args, part)...);
  };
  Tensor real = emitPart(realPart);
  return complexOf(real, emitPart(imaginaryPart));
}

template <typename Op>
Tensor emitConv(const Shape& shape, const Tensor& a, const Tensor& b,
                const ConvGeometry& geometry) {
  require(a.dtype == b.dtype, "the dtypes {} and {} differ", a.dtype, b.dtype);
  return emit<Op>(shape, widened(a.dtype), a, b, geometry.strides, geometry.padding,
                  geometry.dilations, uint64_t(geometry.groups));
}

mlir::IntegerAttr functionAttr(std::optional<Fn> fn) {
  return current && fn ? current->builder.getI32IntegerAttr(int(*fn)) : nullptr;
}

/// Where both may be 0, as in `boxes[kept]`, one guard must allow for that.
bool canPick(Size count, Size choices) {
  if (count.range().low < 1 && choices.range().low < 1) return count * choices >= count;
  return choices != 0 || count == 0;
}

Tensors expandIndices(const Tensor& table, const Indexing& indexing) {
  require(std::ssize(indexing.follows) == table.rank() &&
              llvm::all_of(indexing.follows,
                           [&](int64_t dim) { return dim < std::ssize(indexing.shape); }),
          "indices of shape {} do not suit the rank of {}", indexing.shape, table.shape);
  for (size_t dim = 0; dim < indexing.follows.size(); ++dim)
    require(indexing.follows[dim] == -1 ? canPick(numel(indexing.shape), table.shape[dim])
                                        : indexing.shape[indexing.follows[dim]] <= table.shape[dim],
            "indices of shape {} do not fit a tensor of shape {}", indexing.shape, table.shape);
  Tensors indices;
  for (const Tensor& index : indexing.indices)
    indices.push_back(broadcast(index.to(DType::Int64), indexing.shape));
  return indices;
}

}  // namespace

Emission::Emission(mlir::OpBuilder& builder)
    : builder(builder), location(builder.getUnknownLoc()), outer_(std::exchange(current, this)) {}

Emission::~Emission() { current = outer_; }

Emission* currentEmission() { return current; }

void replaceBody(mlir::func::FuncOp function, std::unique_ptr<mlir::Block> body) {
  function.setType(mlir::FunctionType::get(function.getContext(), body->getArgumentTypes(),
                                           body->back().getOperandTypes()));
  function.front().erase();
  function.getBody().push_back(body.release());
}

Tensors resultTypesOf(mlir::func::FuncOp lowered) {
  Tensors types;
  for (auto [number, value] : llvm::enumerate(lowered.front().back().getOperands())) {
    Tensor& type = types.emplace_back(prim::shapeOf(value), prim::dtypeOf(value));
    if (!lowered.getResultAttr(number, attribute::kComplex)) continue;
    type.shape.pop_back();
    type.dtype = complexType(type.dtype);
  }
  return types;
}

Tensor fromValue(mlir::Value value) {
  return {prim::shapeOf(value), prim::dtypeOf(value), value.getAsOpaquePointer()};
}

mlir::Value toValue(const Tensor& tensor) {
  require(!isComplex(tensor.dtype), "a branch, a loop or a kept op cannot carry {}", tensor.dtype);
  return mlir::Value::getFromOpaquePointer(tensor.number ? tensor.to(tensor.dtype).value
                                                         : tensor.value);
}

Tensor literal(Number number, DType dtype) {
  if (isComplex(dtype)) return literal(number, partType(dtype)).to(dtype);
  if (!current) return {{}, dtype};
  prim::Number value;
  if (const auto* size = std::get_if<Size>(&number)) {
    if (!size->isConstant()) return emit<prim::SizeOp>({}, DType::Int64, Shape{*size}).to(dtype);
    value = size->example();
  } else {
    value = Tensor(number).constant().value();
  }
  return emit<prim::ConstantOp>({}, dtype,
                                prim::numberAttr(current->builder.getContext(), value, dtype));
}

Tensor iota(Size length, DType dtype) { return emit<prim::IotaOp>({length}, dtype); }

Tensor map(Fn fn, const Tensors& inputs, DType dtype) {
  if (isComplex(dtype) || isComplex(inputs.back().dtype)) return mapComplex(fn, inputs, dtype);
  Shape shape = inputs[0].shape;
  for (const Tensor& input : inputs) shape = broadcastShapes(shape, input.shape);
  if (!current) return {std::move(shape), dtype};
  Tensors expanded;
  for (const Tensor& input : inputs) expanded.push_back(broadcast(input, shape));
  return emit<prim::MapOp>(shape, dtype, fn, expanded);
}

Tensor reduce(Fn fn, const Tensor& input, const Ints& dims) {
  requireLinear(fn, input.dtype);
  Shape shape = input.shape;
  for (int64_t dim : dims) {
    require(dim >= 0 && dim < input.rank(), "the shape {} has too few dimensions", shape);
    shape[dim] = 1;
  }
  return emitByParts<prim::ReduceOp>(shape, input.dtype, input, fn, dims);
}

Tensor scan(Fn fn, const Tensor& input, int64_t dim) {
  requireLinear(fn, input.dtype);
  Tensor rows = swapDims(input.to(widened(input.dtype)), dim, input.rank() - 1);
  return swapDims(emitByParts<prim::ScanOp>(rows.shape, rows.dtype, rows, fn), dim,
                  input.rank() - 1)
      .to(input.dtype);
}

Tensor argsort(const Tensor& input, int64_t dim, bool descending, Size count) {
  Tensor rows = swapDims(input.to(widened(input.dtype)), dim, input.rank() - 1);
  Shape shape = rows.shape;
  require(count >= 0 && count <= shape.back(), "cannot take {} of {} elements", count,
          shape.back());
  shape.back() = count;
  return swapDims(emit<prim::ArgsortOp>(shape, DType::Int64, rows, descending), dim,
                  input.rank() - 1);
}

Tensor matmul(const Tensor& lhs, const Tensor& rhs) {
  require(lhs.dtype == rhs.dtype, "the dtypes {} and {} differ", lhs.dtype, rhs.dtype);
  require(lhs.rank() >= 2 && lhs.rank() == rhs.rank() && lhs.size(-1) == rhs.size(-2) &&
              std::equal(lhs.shape.begin(), lhs.shape.end() - 2, rhs.shape.begin()),
          "shapes {} and {} cannot be multiplied", lhs.shape, rhs.shape);
  if (isComplex(lhs.dtype)) return bilinear(lhs, rhs, matmul);
  Shape shape = lhs.shape;
  shape.back() = rhs.size(-1);
  return emit<prim::MatmulOp>(shape, widened(lhs.dtype), lhs, rhs);
}

Shape ConvGeometry::outputShape(const Shape& input, const Shape& filter) const {
  require(input.size() == strides.size() + 2 && filter.size() == input.size() && groups > 0 &&
              input[1] == filter[1] * groups && filter[0] % groups == 0 && numel(filter) != 0,
          "an input of shape {} does not fit a filter of shape {} in {} groups", input, filter,
          groups);
  return outputShape(input, filter, filter[0]);
}

Shape ConvGeometry::outputShape(const Shape& input, const Shape& filter, Size channels) const {
  Shape shape{input[0], channels};
  for (size_t i = 0; i < strides.size(); ++i) {
    require(strides[i] > 0 && dilations[i] > 0 && padding[i] >= 0,
            "strides and dilations must be positive, and padding not negative");
    Size room = input[i + 2] + 2 * padding[i] - (filter[i + 2] - 1) * dilations[i] - 1;
    require(room >= 0 && (input[i + 2] != 0 || channels == 0),
            "the filter {} is larger than the input {}", filter, input);
    shape.push_back(room / strides[i] + 1);
  }
  return shape;
}

Tensor conv(const Tensor& input, const Tensor& filter, const ConvGeometry& geometry) {
  return emitConv<prim::ConvOp>(geometry.outputShape(input.shape, filter.shape), input, filter,
                                geometry);
}

Tensor integerContraction(const Tensor& input, int64_t zeroPoint, const Tensor& weight,
                          const ConvGeometry& geometry) {
  const Shape shape = geometry.outputShape(input.shape, weight.shape);
  if (geometry.strides.empty())
    return emit<prim::MatmulOp>(shape, DType::Int32, input, transposed(weight),
                                uint64_t(zeroPoint));
  return emit<prim::ConvOp>(shape, DType::Int32, input, weight, geometry.strides, geometry.padding,
                            geometry.dilations, uint64_t(geometry.groups), uint64_t(zeroPoint));
}

Tensor convGradInput(const Tensor& grad, const Tensor& filter, const Shape& input,
                     const ConvGeometry& geometry) {
  require(grad.shape == geometry.outputShape(input, filter.shape),
          "a convolution of {} by {} does not give {}", input, filter.shape, grad.shape);
  return emitConv<prim::ConvGradInputOp>(input, grad, filter, geometry);
}

Tensor convGradFilter(const Tensor& grad, const Tensor& input, const Shape& filter,
                      const ConvGeometry& geometry) {
  require(grad.shape == geometry.outputShape(input.shape, filter),
          "a convolution of {} by {} does not give {}", input.shape, filter, grad.shape);
  return emitConv<prim::ConvGradFilterOp>(filter, grad, input, geometry);
}

Tensor reshape(const Tensor& input, const Shape& shape) {
  require(input.numel() == numel(shape), "cannot reshape {} to {}", input.shape, shape);
  return emitByParts<prim::ReshapeOp>(shape, input.dtype, input);
}

Tensor broadcast(const Tensor& input, const Shape& shape) {
  require(input.shape.size() <= shape.size(), "cannot broadcast {} to {}", input.shape, shape);
  // Sizes that are equal only by a guard take the result's spelling.
  Shape aligned(shape.end() - input.rank(), shape.end());
  for (auto [to, from] : llvm::zip(aligned, input.shape)) {
    if (!from.same(1) && from == to) continue;
    require(from == 1, "cannot broadcast {} to {}", input.shape, shape);
    to = 1;
  }
  return emitByParts<prim::BroadcastOp>(
      shape, input.dtype, same(aligned, input.shape) ? input : reshape(input, aligned));
}

Tensor transpose(const Tensor& input, const Ints& dims) {
  require(isPermutation(dims, input.rank()), "{} is no permutation for the shape {}", toShape(dims),
          input.shape);
  return emitByParts<prim::TransposeOp>(permuted(input.shape, dims), input.dtype, input, dims);
}

Tensor slice(const Tensor& input, const Shape& starts, const Shape& counts, const Shape& steps) {
  return emitByParts<prim::SliceOp>(counts, input.dtype, input, starts, steps);
}

Tensor windows(const Tensor& input, const Shape& taps, const Ints& strides, const Ints& dilations) {
  Shape shape = input.shape;
  for (size_t i = 0; i < taps.size(); ++i) {
    Size& extent = shape[shape.size() - taps.size() + i];
    extent = (extent - (taps[i] - 1) * dilations[i] - 1) / strides[i] + 1;
    require(extent > 0, "a window of {} does not fit into {}", taps, input.shape);
  }
  llvm::append_range(shape, taps);
  return emitByParts<prim::WindowsOp>(shape, input.dtype, input, strides, dilations);
}

Tensor pad(const Tensor& input, const Tensor& fill, const Shape& low, const Shape& high) {
  Shape starts, counts, before, shape;
  for (auto [extent, front, back] : llvm::zip(input.shape, low, high)) {
    starts.push_back(larger(-front, 0));
    counts.push_back(extent - starts.back() - larger(-back, 0));
    require(counts.back() >= 0, "cannot crop more than the shape {} holds", input.shape);
    before.push_back(front + starts.back());
    shape.push_back(extent + front + back);
  }
  Tensor kept = slice(input, starts, counts, Shape(low.size(), 1));
  return place(kept, fill, before, shape);
}

Tensor place(const Tensor& input, const Tensor& fill, const Shape& low, const Shape& shape) {
  return emitByParts<prim::PadOp>(shape, input.dtype, input, fill.to(input.dtype), low);
}

Tensor concat(const Tensors& inputs, int64_t dim) {
  Shape shape = inputs[0].shape;
  Size total;
  for (const Tensor& input : inputs) {
    if (input.rank() > dim) total += shape[dim] = input.shape[dim];
    require(input.shape == shape, "shapes {} and {} cannot be joined along dimension {}",
            inputs[0].shape, input.shape, dim);
  }
  shape[dim] = total;
  if (inputs.size() == 1) return reshape(inputs[0], shape);
  return emitByParts<prim::ConcatOp>(shape, inputs[0].dtype, inputs, uint64_t(dim));
}

Tensor update(const Tensor& base, const Tensor& source, const Shape& starts, const Shape& steps) {
  return emitByParts<prim::UpdateOp>(base.shape, base.dtype, base, source.to(base.dtype), starts,
                                     steps);
}

Tensor gather(const Tensor& input, const Indexing& indexing) {
  return emitByParts<prim::GatherOp>(indexing.shape, input.dtype, input,
                                     expandIndices(input, indexing), indexing.follows);
}

Tensor scatter(const Tensor& base, const Indexing& indexing, const Tensor& source,
               std::optional<Fn> combine) {
  require(source.weak || source.dtype == base.dtype, "the dtypes {} and {} differ", base.dtype,
          source.dtype);
  requireLinear(combine, base.dtype);
  return emitByParts<prim::ScatterOp>(
      base.shape, base.dtype, base, broadcast(source.to(base.dtype), indexing.shape),
      expandIndices(base, indexing), indexing.follows, functionAttr(combine));
}

Tensor reverse(const Tensor& input, const Ints& dims) {
  return emitByParts<prim::ReverseOp>(input.shape, input.dtype, input, dims);
}

Tensor take(const Tensor& table, const Tensor& rows) {
  return emit<prim::TakeOp>({rows.shape[0], table.shape[1]}, table.dtype, table, rows);
}

Tensor put(const Tensor& table, const Tensor& rows, const Tensor& source,
           std::optional<Fn> combine) {
  return emit<prim::PutOp>(table.shape, table.dtype, table, rows, source, functionAttr(combine));
}

Tensor nms(const Tensor& boxes, double threshold) {
  require(boxes.rank() == 2 && boxes.shape[1] == 4, "boxes cannot have the shape {}", boxes.shape);
  return emit<prim::NmsOp>({boxes.shape[0]}, DType::Bool, boxes, llvm::APFloat(threshold));
}

Tensor roiAlign(const Tensor& input, const Tensor& regions, const Shape& bins, int64_t samples) {
  return emit<prim::RoiAlignOp>({regions.shape[0], input.shape[1], bins[0], bins[1]}, input.dtype,
                                input, regions, uint64_t(samples));
}

Tensor roiAlignGrad(const Tensor& grad, const Tensor& regions, const Shape& input,
                    int64_t samples) {
  return emit<prim::RoiAlignGradOp>(input, grad.dtype, grad, regions, uint64_t(samples));
}

static thread_local int64_t checkCount = 0;

int64_t checksMade() { return checkCount; }

void check(const Tensor& culprit, const std::string& message, bool aboutIndex) {
  ++checkCount;
  if (!current) return;
  current->builder.create<prim::CheckOp>(current->location, toValue(culprit),
                                         current->opName + ": " + message, current->origin,
                                         aboutIndex);
}

}  // namespace lazuli::ops
