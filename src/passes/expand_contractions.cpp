#include "ops/builder/dims.h"
#include "passes/passes.h"
#include "passes/rewrite_pass.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

using namespace ops;

Tensor splitDim(const Tensor& x, int64_t dim, Size outer) {
  Shape shape = x.shape;
  shape[dim] = shape[dim] / outer;
  shape.insert(shape.begin() + dim, outer);
  return reshape(x, shape);
}

// A convolution and its gradients are sums over the space
// [batch, group, output channel, input channel, positions..., taps...].

Tensor inputOverSpace(const Tensor& x, const Shape& filter, const ConvGeometry& geometry) {
  Shape margin = toShape(geometry.padding);
  margin.insert(margin.begin(), 2, 0);
  Tensor grouped = unsqueeze(splitDim(pad(x, 0, margin, margin), 1, geometry.groups), 2);
  return windows(grouped, {filter.begin() + 2, filter.end()}, geometry.strides, geometry.dilations);
}

Tensor expandConv(const Tensor& x, const Tensor& filter, const ConvGeometry& geometry) {
  int64_t count = x.rank() - 2;
  Tensor weights = splitDim(filter, 0, geometry.groups);
  for (int64_t i = 0; i < count; ++i) weights = unsqueeze(weights, 3);
  Ints summed = range(4 + count, 4 + 2 * count);
  summed.insert(summed.begin(), 3);
  return sum(inputOverSpace(x, filter.shape, geometry) * weights, summed);
}

Tensor expandGradFilter(const Tensor& grad, const Tensor& x, const Shape& filter,
                        const ConvGeometry& geometry) {
  int64_t count = x.rank() - 2;
  Tensor weights = unsqueeze(splitDim(grad, 1, geometry.groups), 3);
  for (int64_t i = 0; i < count; ++i) weights = unsqueeze(weights, weights.rank());
  Ints summed = range(4, 4 + count);
  summed.insert(summed.begin(), 0);
  return sum(inputOverSpace(x, filter, geometry) * weights, summed);
}

/// Spreads the gradient out by the strides, and convolves it with the mirrored filter.
Tensor expandGradInput(const Tensor& grad, const Tensor& filter, const Shape& input,
                       const ConvGeometry& geometry) {
  int64_t rank = grad.rank();
  Shape spread = grad.shape, steps(rank, 1), low(rank), high(rank), mirrored = filter.shape;
  for (int64_t dim = 2; dim < rank; ++dim) {
    steps[dim] = geometry.strides[dim - 2];
    spread[dim] = (spread[dim] - 1) * steps[dim] + 1;
    low[dim] = (filter.shape[dim] - 1) * geometry.dilations[dim - 2] - geometry.padding[dim - 2];
    high[dim] = input[dim] + geometry.padding[dim - 2] - spread[dim];
  }
  mirrored[0] = input[1];
  mirrored[1] = grad.shape[1] / geometry.groups;
  Tensor weights =
      reshape(swapDims(splitDim(flip(filter, range(2, rank)), 0, geometry.groups), 1, 2), mirrored);
  Tensor x = pad(update(full(spread, 0, grad.dtype), grad, Shape(rank), steps), 0, low, high);
  return expandConv(x, weights,
                    {Ints(rank - 2, 1), Ints(rank - 2, 0), geometry.dilations, geometry.groups});
}

std::optional<Tensor> expand(Operation* op) {
  if (!isa<prim::MatmulOp, prim::ConvOp, prim::ConvGradInputOp, prim::ConvGradFilterOp>(op))
    return {};
  Tensor a = fromValue(op->getOperand(0)), b = fromValue(op->getOperand(1));
  Shape shape = prim::shapeOf(op->getResult(0));
  if (a.numel() == 0 || b.numel() == 0) return full(shape, 0, a.dtype);
  if (a.dtype == DType::Float32) return {};
  if (isa<prim::MatmulOp>(op))
    return sum(unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2), {a.rank() - 1});
  auto ints = [&](StringRef name) {
    return op->getAttrOfType<DenseI64ArrayAttr>(name).asArrayRef().vec();
  };
  ConvGeometry geometry{ints("strides"), ints("padding"), ints("dilations"),
                        op->getAttrOfType<IntegerAttr>("groups").getInt()};
  if (isa<prim::ConvOp>(op)) return expandConv(a, b, geometry);
  if (isa<prim::ConvGradInputOp>(op)) return expandGradInput(a, b, shape, geometry);
  return expandGradFilter(a, b, shape, geometry);
}

struct ExpandContractions : RewritePass<ExpandContractions> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpandContractions)

  StringRef getArgument() const override { return "expand-contractions"; }
  StringRef getDescription() const override {
    return "Restate matmuls and convolutions that no library runs as sums";
  }
  static auto rewriter() { return expand; }
};

}  // namespace

std::unique_ptr<Pass> createExpandContractions() { return std::make_unique<ExpandContractions>(); }

}  // namespace lazuli::passes
