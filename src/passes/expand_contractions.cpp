#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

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

Replacement expandContractions(Operation* op) {
  if (!prim::isContraction(op)) return {};
  DType dtype = prim::dtypeOf(op->getResult(0));
  Tensor a = operandOf(op, 0), b = operandOf(op, 1);
  if (a.numel() == 0 || b.numel() == 0) return full(resultShape(op), 0, dtype);
  if (dtype == DType::Float32) return {};
  if (prim::sumsInt8InInt32(op)) a = a.to(dtype) - prim::zeroPointOf(op), b = b.to(dtype);
  if (isa<prim::MatmulOp>(op))
    return sum(unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2), {a.rank() - 1});
  if (isa<prim::ConvOp>(op)) return expandConv(a, b, geometryOf(op));
  if (isa<prim::ConvGradFilterOp>(op))
    return expandGradFilter(a, b, resultShape(op), geometryOf(op));
  auto [input, filter, geometry] = gradInputAsConvolution(op);
  return expandConv(input, filter, geometry);
}

}  // namespace

const Expansion kExpandContractions{
    "expand-contractions",
    "Restate matmuls and convolutions that are empty or not summed in float32 as sums",
    expandContractions};

}  // namespace lazuli::passes
