// Convolution in one to three dimensions, plain and transposed, and its gradients.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

ConvGeometry geometryOf(const Tensor& weight, const Ints& strides, const Ints& padding,
                        const Ints& dilations, int64_t groups) {
  require(weight.rank() >= 3 && weight.rank() <= 5, "a filter cannot have the shape {}",
          weight.shape);
  size_t count = weight.rank() - 2;
  return {perDim(strides, count), perDim(padding, count), perDim(dilations, count), groups};
}

Shape transposedShape(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                      const Ints& outputPadding) {
  require(x.rank() == weight.rank(), "an input of shape {} does not fit a filter of shape {}",
          x.shape, weight.shape);
  Ints extra = perDim(outputPadding, geometry.strides.size());
  Shape shape{x.shape[0], weight.shape[1] * geometry.groups};
  for (size_t i = 0; i < extra.size(); ++i)
    require(geometry.strides[i] > 0 && extra[i] >= 0 &&
                extra[i] < std::max(geometry.strides[i], geometry.dilations[i]),
            "the output padding must be less than the stride or the dilation");
  for (size_t i = 0; i < extra.size(); ++i)
    shape.push_back((x.shape[i + 2] - 1) * geometry.strides[i] - 2 * geometry.padding[i] +
                    (weight.shape[i + 2] - 1) * geometry.dilations[i] + extra[i] + 1);
  requireValid(shape);
  return shape;
}

/// An output padding of a whole stride or more stands for inputs that are zero.
Tensor extendedFor(const Shape& output, const Tensor& x, const Tensor& weight,
                   const ConvGeometry& geometry) {
  Shape shape = geometry.outputShape(output, weight.shape);
  require(shape[1] == x.shape[1], "an input of shape {} does not fit a filter of shape {}", x.shape,
          weight.shape);
  return shape == x.shape ? x : place(x, 0, Shape(x.rank()), shape);
}

/// Eager gives no channels if it gets none, whatever the filter's count and dtype.
Tensor ofNoChannels(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry) {
  require(weight.shape[1] == 0 && geometry.groups > 0 && weight.shape[0] >= geometry.groups &&
              weight.shape[0] % geometry.groups == 0,
          "an input of shape {} does not fit a filter of shape {}", x.shape, weight.shape);
  return full(geometry.outputShape(x.shape, weight.shape, /*channels=*/0), 0, x.dtype);
}

Tensor convolve(const Tensor& x, const Tensor& weight, const optional<Tensor>& bias,
                const ConvGeometry& geometry, bool isTransposed, const Ints& outputPadding) {
  if (!isTransposed && !bias && x.rank() == weight.rank() && x.shape[1] == 0)
    return ofNoChannels(x, weight, geometry);
  require(x.dtype != DType::Bool, "is not defined for bool");
  Shape grown = isTransposed ? transposedShape(x, weight, geometry, outputPadding) : Shape();
  Tensor y = isTransposed
                 ? convGradInput(extendedFor(grown, x, weight, geometry), weight, grown, geometry)
                 : conv(x, weight, geometry);
  if (bias) {
    require(bias->shape == Shape{y.shape[1]} && bias->dtype == x.dtype,
            "the bias does not fit {} channels of {}", y.shape[1], x.dtype);
    y = y + along(bias->to(y.dtype), 1, y.rank());
  }
  return channelsLastIf(looksChannelsLast(x) || looksChannelsLast(weight), y);
}

Results gradients(const Tensor& grad, const Tensor& x, const Tensor& weight,
                  const ConvGeometry& geometry, bool isTransposed) {
  require(isFloat(grad.dtype), "is not defined for {}", grad.dtype);
  require(grad.rank() == weight.rank() && x.rank() == weight.rank(),
          "the ranks of its tensors differ");
  bool channelsLast = looksChannelsLast(x) || looksChannelsLast(weight);
  Tensor forInput = isTransposed ? slice(conv(grad, weight, geometry), Shape(x.rank()), x.shape,
                                         Shape(x.rank(), 1))
                                 : convGradInput(grad, weight, x.shape, geometry);
  Tensor forWeight = isTransposed ? convGradFilter(extendedFor(grad.shape, x, weight, geometry),
                                                   grad, weight.shape, geometry)
                                  : convGradFilter(grad, x, weight.shape, geometry);
  Ints others = besideChannels(grad.rank());
  return {channelsLastIf(channelsLast, forInput), channelsLastIf(channelsLast, forWeight),
          squeeze(sum(grad.to(widened(grad.dtype)), others), others)};
}

}  // namespace

LAZULI_CONTRACTING_OP("aten::convolution aten::convolution_overrideable",
                      (Tensor x, Tensor weight, optional<Tensor> bias, Ints strides, Ints padding,
                       Ints dilations, bool isTransposed, Ints outputPadding, int64_t groups)) {
  return convolve(x, weight, bias, geometryOf(weight, strides, padding, dilations, groups),
                  isTransposed, outputPadding);
}
LAZULI_CONTRACTING_OP("aten::_convolution",
                      (Tensor x, Tensor weight, optional<Tensor> bias, Ints strides, Ints padding,
                       Ints dilations, bool isTransposed, Ints outputPadding, int64_t groups,
                       Ignored /*benchmark*/, Ignored /*deterministic*/, Ignored /*cudnn*/,
                       Ignored /*tf32*/)) {
  return convolve(x, weight, bias, geometryOf(weight, strides, padding, dilations, groups),
                  isTransposed, outputPadding);
}

LAZULI_CONTRACTING_OP("aten::convolution_backward",
                      (Tensor grad, Tensor x, Tensor weight, Ignored /*biasShape*/, Ints strides,
                       Ints padding, Ints dilations, bool isTransposed, Ignored /*outputPadding*/,
                       int64_t groups, std::vector<bool> wanted)) {
  return masked(wanted,
                gradients(grad, x, weight, geometryOf(weight, strides, padding, dilations, groups),
                          isTransposed));
}
LAZULI_CONTRACTING_OP("aten::convolution_backward_overrideable",
                      (Tensor grad, Tensor x, Tensor weight, Ints strides, Ints padding,
                       Ints dilations, bool isTransposed, Ignored /*outputPadding*/, int64_t groups,
                       std::vector<bool> wanted)) {
  return masked(wanted,
                gradients(grad, x, weight, geometryOf(weight, strides, padding, dilations, groups),
                          isTransposed));
}

LAZULI_IMPLICIT_OP("aten::conv1d aten::conv2d aten::conv3d",
                   (Any x, Any weight, Any bias, Any strides, Any padding, Any dilations,
                    Any groups)) {
  return call("aten::convolution",
              {x, weight, bias, strides, padding, dilations, Tensor(false), sizes({0}), groups});
}

}  // namespace lazuli::ops
