// Element-wise functions of one tensor.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor roundIfFloat(const Tensor& x, Tensor (*round)(const Tensor&)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return isFloat(x.dtype) ? round(x) : x;
}

}  // namespace

LAZULI_POINTWISE("aten::abs", (Tensor x)) { return abs(x); }
LAZULI_POINTWISE("aten::neg", (Tensor x)) { return -x; }
LAZULI_POINTWISE("aten::sign aten::sgn", (Tensor x)) {
  return x.dtype == DType::Bool ? x : sign(x);
}
LAZULI_POINTWISE("aten::floor", (Tensor x)) { return roundIfFloat(x, floor); }
LAZULI_POINTWISE("aten::ceil", (Tensor x)) { return roundIfFloat(x, ceil); }
LAZULI_POINTWISE("aten::trunc", (Tensor x)) { return roundIfFloat(x, trunc); }
LAZULI_POINTWISE("aten::round", (Tensor x)) {
  return roundIfFloat(x, [](const Tensor& real) { return unary(Fn::Round, real); });
}
LAZULI_POINTWISE("aten::isnan", (Tensor x)) { return isNan(x); }
LAZULI_POINTWISE("aten::isposinf", (Tensor x)) { return x == kInfinity; }
LAZULI_POINTWISE("aten::isneginf", (Tensor x)) { return x == -kInfinity; }
LAZULI_POINTWISE("aten::bitwise_not", (Tensor x)) { return ~x; }
LAZULI_POINTWISE("aten::logical_not", (Tensor x)) { return ~x.to(DType::Bool); }

LAZULI_POINTWISE_FLOAT("aten::reciprocal", (Tensor x)) { return 1 / x; }
LAZULI_POINTWISE_FLOAT("aten::sqrt", (Tensor x)) { return sqrt(x); }
LAZULI_POINTWISE_FLOAT("aten::rsqrt", (Tensor x)) { return rsqrt(x); }
LAZULI_POINTWISE_FLOAT("aten::exp", (Tensor x)) { return exp(x); }
LAZULI_POINTWISE_FLOAT("aten::expm1", (Tensor x)) { return unary(Fn::Expm1, x); }
LAZULI_POINTWISE_FLOAT("aten::log", (Tensor x)) { return log(x); }
LAZULI_POINTWISE_FLOAT("aten::log2", (Tensor x)) { return unary(Fn::Log2, x); }
LAZULI_POINTWISE_FLOAT("aten::log1p", (Tensor x)) { return log1p(x); }
LAZULI_POINTWISE_FLOAT("aten::sin", (Tensor x)) { return unary(Fn::Sin, x); }
LAZULI_POINTWISE_FLOAT("aten::cos", (Tensor x)) { return unary(Fn::Cos, x); }
LAZULI_POINTWISE_FLOAT("aten::erf", (Tensor x)) { return erf(x); }

}  // namespace lazuli::ops
