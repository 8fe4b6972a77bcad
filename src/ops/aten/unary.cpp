// Element-wise functions of one tensor.

#include <cmath>

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor roundIfFloat(const Tensor& x, Tensor (*toWhole)(const Tensor&)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return isFloat(x.dtype) ? toWhole(x) : x;
}

}  // namespace

LAZULI_POINTWISE("aten::abs", (Tensor x)) { return abs(x); }
LAZULI_POINTWISE("aten::neg", (Tensor x)) { return -x; }
LAZULI_POINTWISE("aten::sign aten::sgn", (Tensor x)) {
  if (isComplex(x.dtype)) return where(x == 0, 0, bilinear(x, abs(x), std::divides<Tensor>()));
  return x.dtype == DType::Bool ? x : sign(x);
}
LAZULI_POINTWISE("aten::floor", (Tensor x)) { return roundIfFloat(x, floor); }
LAZULI_POINTWISE("aten::ceil", (Tensor x)) { return roundIfFloat(x, ceil); }
LAZULI_POINTWISE("aten::trunc", (Tensor x)) { return roundIfFloat(x, trunc); }
LAZULI_POINTWISE("aten::round", (Tensor x)) { return roundIfFloat(x, round); }
LAZULI_POINTWISE("aten::round.decimals", (Tensor x, int64_t decimals)) {
  double scale = std::pow(10, std::abs(decimals));
  return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
}
LAZULI_POINTWISE("aten::frac", (Tensor x)) { return x - trunc(x); }
LAZULI_POINTWISE("aten::isnan", (Tensor x)) { return isNan(x); }
LAZULI_POINTWISE("aten::isposinf", (Tensor x)) { return x == kInfinity; }
LAZULI_POINTWISE("aten::isneginf", (Tensor x)) { return x == -kInfinity; }
LAZULI_POINTWISE("aten::bitwise_not", (Tensor x)) { return ~x; }
LAZULI_POINTWISE("aten::logical_not", (Tensor x)) { return ~x.to(DType::Bool); }

LAZULI_POINTWISE_FLOAT("aten::reciprocal", (Tensor x)) { return 1 / x; }
LAZULI_POINTWISE_FLOAT("aten::sqrt", (Tensor x)) { return sqrt(x); }
LAZULI_POINTWISE_FLOAT("aten::rsqrt", (Tensor x)) { return rsqrt(x); }
LAZULI_POINTWISE_FLOAT("aten::exp", (Tensor x)) { return exp(x); }
LAZULI_POINTWISE_FLOAT("aten::expm1", (Tensor x)) { return expm1(x); }
LAZULI_POINTWISE_FLOAT("aten::log", (Tensor x)) { return log(x); }
LAZULI_POINTWISE_FLOAT("aten::log2", (Tensor x)) { return unary(Fn::Log2, x); }
LAZULI_POINTWISE_FLOAT("aten::log1p", (Tensor x)) { return log1p(x); }
LAZULI_POINTWISE_FLOAT("aten::exp2", (Tensor x)) { return pow(2, x); }

LAZULI_POINTWISE_FLOAT("aten::log10", (Tensor x)) {
  // Programs count digits with it, so a power of ten must give a whole number.
  Tensor rough = log(x) * std::numbers::log10e;
  return where(pow(10, round(rough)) == x, round(rough), rough);
}

LAZULI_POINTWISE_FLOAT("aten::logit", (Tensor x, optional<double> eps)) {
  if (eps) requireFit(*eps, x.dtype);
  if (eps >= 0)
    x = where(x < *eps, *eps, where(x > 1 - literal(*eps, x.dtype), 1 - literal(*eps, x.dtype), x));
  return log(x / (1 - x));
}

LAZULI_POINTWISE("aten::logit_backward", (Tensor grad, Tensor x, optional<double> eps)) {
  Tensor low = literal(eps >= 0 ? *eps : 0, x.dtype);
  return where((x < low) | (x > 1 - low), eps >= 0 ? 0 : kNan, grad / (x * (1 - x)));
}

LAZULI_POINTWISE_FLOAT("aten::special_entr", (Tensor x)) {
  return where(x == 0, 0, where(x < 0, -kInfinity, -x * log(x)));
}

}  // namespace lazuli::ops
