// Activation functions and their gradients.

#include <numbers>

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

constexpr double kSqrtHalf = 1 / std::numbers::sqrt2;
constexpr double kNormalPeak = kSqrtHalf * std::numbers::inv_sqrtpi;
constexpr double kGeluScale = 2 * kNormalPeak, kGeluCubic = 0.044715;

bool usesTanh(const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh", "approximate is none or tanh, not {}",
          approximate);
  return approximate == "tanh";
}

Tensor geluTanh(const Tensor& x) { return tanh(kGeluScale * (x + kGeluCubic * x * x * x)); }
Tensor smoothRelu(const Tensor& x) { return log1p(exp(x)); }
Tensor hardGate(const Tensor& x) { return clamp(x + 3, 0, 6); }

Tensor elu(const Tensor& x, const Tensor& alpha, const Tensor& scale, const Tensor& inputScale) {
  requireFit({alpha, scale, inputScale}, x.dtype);
  return where(x < 0, expm1(x * inputScale) * (alpha * scale), x * scale);
}

/// The values of a gated linear unit, and their gates.
std::pair<Tensor, Tensor> gatedHalves(const Tensor& x, int64_t over) {
  require(x.size(over) % 2 == 0, "cannot halve a dimension of {}", x.size(over));
  int64_t dim = wrapDim(over, x.rank());
  Size half = x.shape[dim] / 2;
  return {narrow(x, dim, 0, half), sigmoid(narrow(x, dim, half, half))};
}

Tensor normalCdf(const Tensor& x) { return 0.5 * (1 + erf(x * kSqrtHalf)); }

}  // namespace

LAZULI_POINTWISE("aten::relu", (Tensor x)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return maximum(x, 0);
}

LAZULI_POINTWISE("aten::threshold", (Tensor x, Scalar threshold, Scalar value)) {
  return where(x <= fitted(threshold, x.dtype), fitted(value, x.dtype), x);
}

LAZULI_OP("aten::threshold_backward", (Tensor grad, Tensor x, Scalar threshold)) {
  DType dtype = resultType({grad, x});
  return likeOperands(where(x <= fitted(threshold, x.dtype), false, grad.to(dtype)), {x, grad});
}

LAZULI_OP("aten::hardtanh", (Tensor x, Scalar low, Scalar high)) {
  require(x.dtype != DType::UInt8 ||
              std::min(low.constant().value_or(0), high.constant().value_or(0)) >= 0,
          "an unsigned tensor cannot have a negative bound");
  for (const Tensor& bound : {low, high}) requireBoundFits(bound, x.dtype);
  return call("aten::clamp.Tensor", {x, low.to(x.dtype), high.to(x.dtype)});
}

LAZULI_POINTWISE("aten::hardtanh_backward", (Tensor grad, Tensor x, Scalar low, Scalar high)) {
  requireFit({low, high}, x.dtype);
  return where((x <= low) | (x >= high), 0, grad);
}

LAZULI_FLOAT_OP("aten::leaky_relu", (Tensor x, Scalar slope)) {
  requireFit(slope, x.dtype);
  return likeOperands(where(x > 0, x, x * slope), {x});
}

LAZULI_POINTWISE("aten::leaky_relu_backward",
                 (Tensor grad, Tensor x, Scalar slope, bool isResult)) {
  constexpr const char* kRefusal = "in place it needs a slope that is not negative";
  require(!isResult || slope.constant().value_or(0) >= 0, "{}", kRefusal);
  if (isResult && !slope.constant()) checkAll(slope >= 0, 0, kRefusal, false);
  requireFit(slope, x.dtype);
  return where(x > 0, grad, grad * slope);
}

LAZULI_POINTWISE_FLOAT("aten::tanh", (Tensor x)) { return tanh(x); }
LAZULI_POINTWISE("aten::tanh_backward", (Tensor grad, Tensor y)) {
  return grad * conjugate(1 - y * y);
}
LAZULI_POINTWISE_FLOAT("aten::sigmoid", (Tensor x)) { return sigmoid(x); }
LAZULI_POINTWISE("aten::sigmoid_backward", (Tensor grad, Tensor y)) {
  return grad * conjugate(1 - y) * conjugate(y);
}
LAZULI_POINTWISE("aten::silu", (Tensor x)) {
  return composite("silu", {{"input", x}}, {}, [&] { return Tensors{x / (1 + exp(-x))}; })[0];
}

LAZULI_POINTWISE("aten::silu_backward", (Tensor grad, Tensor x)) {
  Tensor gate = sigmoid(x);
  return grad * gate * (1 + x * (1 - gate));
}

LAZULI_POINTWISE("aten::softplus", (Tensor x, Scalar beta, Scalar threshold)) {
  requireFit({beta, threshold}, x.dtype);
  Tensor z = x * beta;
  return where(z > threshold, x, log1p(exp(z)) / beta);
}

LAZULI_POINTWISE("aten::softplus_backward",
                 (Tensor grad, Tensor x, Scalar beta, Scalar threshold)) {
  requireFit({beta, threshold}, x.dtype);
  Tensor z = x * beta;
  return where(z > threshold, grad, grad * sigmoid(z));
}

LAZULI_FLOAT_OP("aten::gelu", (Tensor x, std::string approximate)) {
  return likeOperands(usesTanh(approximate) ? 0.5 * x * (1 + geluTanh(x)) : x * normalCdf(x), {x});
}

LAZULI_POINTWISE("aten::gelu_backward", (Tensor grad, Tensor x, std::string approximate)) {
  if (!usesTanh(approximate)) return grad * (normalCdf(x) + x * kNormalPeak * exp(-0.5 * x * x));
  Tensor t = geluTanh(x), slope = kGeluScale * (1 + 3 * kGeluCubic * x * x);
  return grad * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * slope);
}

LAZULI_POINTWISE("aten::elu", (Tensor x, Scalar alpha, Scalar scale, Scalar inputScale)) {
  return elu(x, alpha, scale, inputScale);
}

LAZULI_POINTWISE("aten::celu", (Tensor x, double alpha)) {
  require(alpha != 0, "alpha cannot be 0");
  return elu(x, alpha, 1, 1 / alpha);
}

LAZULI_POINTWISE("aten::elu_backward", (Tensor grad, double alpha, Scalar scale, Scalar inputScale,
                                        bool isResult, Tensor x)) {
  require(!isResult || alpha >= 0, "in place it needs an alpha that is not negative");
  requireFit({alpha, scale, inputScale}, x.dtype);
  Tensor slope = isResult ? x + alpha * scale : alpha * scale * exp(x * inputScale);
  return where(x <= 0, grad * inputScale * slope, grad * scale);
}

LAZULI_FLOAT_OP("aten::hardsigmoid", (Tensor x)) { return likeOperands(hardGate(x) / 6, {x}); }
LAZULI_POINTWISE("aten::hardsigmoid_backward", (Tensor grad, Tensor x)) {
  return where(abs(x) < 3, grad / 6, 0);
}
LAZULI_FLOAT_OP("aten::hardswish", (Tensor x)) { return likeOperands(x * hardGate(x) / 6, {x}); }
LAZULI_POINTWISE("aten::hardswish_backward", (Tensor grad, Tensor x)) {
  return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad));
}

LAZULI_POINTWISE("aten::mish", (Tensor x)) { return x * tanh(smoothRelu(x)); }
LAZULI_POINTWISE("aten::mish_backward", (Tensor grad, Tensor x)) {
  Tensor gate = tanh(smoothRelu(x));
  return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
}

LAZULI_FLOAT_OP("aten::log_sigmoid_forward", (Tensor x)) { return {logSigmoid(x), exp(-abs(x))}; }
LAZULI_POINTWISE("aten::log_sigmoid_backward", (Tensor grad, Tensor x, Ignored /*buffer*/)) {
  return grad * sigmoid(-x);
}

LAZULI_OP("aten::hardshrink", (Tensor x, Scalar width)) {
  require(isFloat(x.dtype), "is not defined for {}", x.dtype);
  requireFit(width, x.dtype);
  return likeOperands(where(abs(x) <= width, 0, x), {x});
}

LAZULI_FLOAT_OP("aten::softshrink", (Tensor x, double width)) {
  require(width >= 0 && width < 6e4, "cannot shrink by {}", width);
  return likeOperands(x - clamp(x, -width, width), {x});
}

LAZULI_OP("aten::hardshrink_backward aten::softshrink_backward",
          (Tensor grad, Tensor x, Scalar width)) {
  requireFit(width, x.dtype);
  return likeOperands(where(abs(x) <= width, 0, grad), {grad, x});
}

LAZULI_FLOAT_OP("aten::_prelu_kernel", (Tensor x, Tensor slope)) {
  return likeOperands(where(x > 0, x, x * slope), {x, slope});
}

LAZULI_FLOAT_OP("aten::_prelu_kernel_backward", (Tensor grad, Tensor x, Tensor slope)) {
  return {likeOperands(where(x > 0, grad, grad * slope), {x, slope, grad}),
          likeOperands(broadcast(where(x > 0, 0, grad * x), broadcastShapes(x.shape, slope.shape)),
                       {x, slope, grad})};
}

LAZULI_FLOAT_OP("aten::glu", (Tensor x, int64_t dim)) {
  auto [value, gate] = gatedHalves(x, dim);
  Tensor model = value;
  model.layout.strides = x.strides();
  return likeOperands(value * gate, {model});
}

LAZULI_FLOAT_OP("aten::glu_backward", (Tensor grad, Tensor x, int64_t dim)) {
  auto [value, gate] = gatedHalves(x, dim);
  return concat({grad * gate, grad * value * gate * (1 - gate)}, wrapDim(dim, x.rank()));
}

}  // namespace lazuli::ops
