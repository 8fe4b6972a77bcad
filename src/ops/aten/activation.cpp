// Activation functions and their gradients.

#include <numbers>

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
Tensor normalCdf(const Tensor& x) { return 0.5 * (1 + erf(x * kSqrtHalf)); }

}  // namespace

LAZULI_POINTWISE("aten::relu", (Tensor x)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return maximum(x, 0);
}

LAZULI_POINTWISE("aten::threshold", (Tensor x, Scalar threshold, Scalar value)) {
  return where(x <= threshold.to(x.dtype), value.to(x.dtype), x);
}

LAZULI_OP("aten::threshold_backward", (Tensor grad, Tensor x, Scalar threshold)) {
  DType dtype = resultType({grad, x});
  return likeOperands(where(x <= threshold.to(x.dtype), false, grad.to(dtype)), {x, grad});
}

LAZULI_POINTWISE("aten::hardtanh", (Tensor x, Scalar low, Scalar high)) {
  return clamp(x, low.to(x.dtype), high.to(x.dtype));
}

LAZULI_POINTWISE("aten::hardtanh_backward", (Tensor grad, Tensor x, Scalar low, Scalar high)) {
  return where((x <= low) | (x >= high), 0, grad);
}

LAZULI_FLOAT_OP("aten::leaky_relu", (Tensor x, Scalar slope)) {
  return likeOperands(where(x > 0, x, x * slope), {x});
}

LAZULI_POINTWISE("aten::leaky_relu_backward",
                 (Tensor grad, Tensor x, Scalar slope, bool isResult)) {
  require(!isResult || slope.constant().value_or(-1) >= 0,
          "in place it needs a slope that is not negative");
  return where(x > 0, grad, grad * slope);
}

LAZULI_POINTWISE_FLOAT("aten::tanh", (Tensor x)) { return tanh(x); }
LAZULI_POINTWISE("aten::tanh_backward", (Tensor grad, Tensor y)) { return grad * (1 - y * y); }
LAZULI_POINTWISE_FLOAT("aten::sigmoid", (Tensor x)) { return sigmoid(x); }
LAZULI_POINTWISE("aten::sigmoid_backward", (Tensor grad, Tensor y)) { return grad * (1 - y) * y; }
LAZULI_POINTWISE("aten::silu", (Tensor x)) { return x / (1 + exp(-x)); }

LAZULI_POINTWISE("aten::silu_backward", (Tensor grad, Tensor x)) {
  Tensor gate = sigmoid(x);
  return grad * gate * (1 + x * (1 - gate));
}

LAZULI_POINTWISE("aten::softplus", (Tensor x, Scalar beta, Scalar threshold)) {
  Tensor z = x * beta;
  return where(z > threshold, x, log1p(exp(z)) / beta);
}

LAZULI_POINTWISE("aten::softplus_backward",
                 (Tensor grad, Tensor x, Scalar beta, Scalar threshold)) {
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

}  // namespace lazuli::ops
