#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandConvGradients(Operation* op) {
  if (isa<prim::ConvGradInputOp>(op)) {
    auto [input, filter, geometry] = gradInputAsConvolution(op);
    return conv(input, filter, geometry);
  }
  if (!isa<prim::ConvGradFilterOp>(op)) return {};
  // The batch takes the place of the channels, and the gradient that of the filter.
  ConvGeometry geometry = geometryOf(op);
  std::swap(geometry.strides, geometry.dilations);
  Tensor x = operandOf(op, 1);
  Shape shape = x.shape;
  shape[0] = x.shape[1] / geometry.groups;
  shape[1] = x.shape[0] * geometry.groups;
  Tensor images = reshape(swapDims(splitDim(x, 1, geometry.groups), 0, 2), shape);
  Tensor taps = swapDims(conv(images, swapDims(operandOf(op, 0), 0, 1), geometry), 0, 1);
  return slice(taps, Shape(x.rank()), resultShape(op), Shape(x.rank(), 1));
}

}  // namespace

const Expansion kExpandConvGradients{"expand-conv-gradients",
                                     "Restate a convolution's gradients as convolutions",
                                     expandConvGradients};

}  // namespace lazuli::passes
