// Circular and hyperbolic functions, and their inverses.

#include "ops/builder/trigonometry.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Times i, and times -i.
Tensor turnedLeft(const Tensor& z) { return complexOf(-imaginaryPart(z), realPart(z)); }
Tensor turnedRight(const Tensor& z) { return complexOf(imaginaryPart(z), -realPart(z)); }

Tensor otherLeg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// Beyond it, one is nothing beside the square of a number.
constexpr double kHuge = 1e9;

}  // namespace

LAZULI_POINTWISE_FLOAT("aten::sin", (Tensor x)) { return sin(x); }
LAZULI_POINTWISE_FLOAT("aten::cos", (Tensor x)) { return cos(x); }
LAZULI_POINTWISE_FLOAT("aten::tan", (Tensor x)) {
  return isComplex(x.dtype) ? turnedRight(tanh(turnedLeft(x))) : sin(x) / cos(x);
}
LAZULI_POINTWISE_FLOAT("aten::asin", (Tensor x)) { return arcTangent(x, otherLeg(x)); }
LAZULI_POINTWISE_FLOAT("aten::acos", (Tensor x)) { return arcTangent(abs(otherLeg(x)), x); }
LAZULI_POINTWISE_FLOAT("aten::atan", (Tensor x)) { return arcTangent(x, literal(1.0, x.dtype)); }
LAZULI_POINTWISE_FLOAT("aten::atan2", (Tensor y, Tensor x)) { return arcTangent(y, x); }
LAZULI_POINTWISE_FLOAT("aten::deg2rad", (Tensor x)) { return x * (kPi / 180); }
LAZULI_POINTWISE_FLOAT("aten::rad2deg", (Tensor x)) { return x * (180 / kPi); }
LAZULI_POINTWISE_FLOAT("aten::sinc", (Tensor x)) {
  return where(x == 0, 1, sin(kPi * x) / (kPi * x));
}

LAZULI_POINTWISE_FLOAT("aten::angle", (Tensor x)) {
  if (isComplex(x.dtype)) return arcTangent(imaginaryPart(x), realPart(x));
  return where(isNan(x), x, (x < 0).to(x.dtype) * kPi);
}

LAZULI_POINTWISE("aten::hypot", (Tensor a, Tensor b)) { return hypot(a, b); }
LAZULI_POINTWISE_FLOAT("aten::sinh", (Tensor x)) {
  return isComplex(x.dtype) ? turnedRight(sin(turnedLeft(x))) : sinh(x);
}
LAZULI_POINTWISE_FLOAT("aten::cosh", (Tensor x)) {
  return isComplex(x.dtype) ? cos(turnedLeft(x)) : cosh(x);
}

LAZULI_POINTWISE_FLOAT("aten::asinh", (Tensor x)) {
  Tensor a = abs(x);
  return negatedIf(isNegative(x), where(a > kHuge, log(a) + std::numbers::ln2,
                                        log1p(a + a * a / (1 + sqrt(1 + a * a)))));
}

LAZULI_POINTWISE_FLOAT("aten::acosh", (Tensor x)) {
  return where(x > kHuge, log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

LAZULI_POINTWISE_FLOAT("aten::atanh", (Tensor x)) { return 0.5 * (log1p(x) - log1p(-x)); }

}  // namespace lazuli::ops
