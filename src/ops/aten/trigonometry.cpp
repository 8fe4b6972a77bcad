// Circular and hyperbolic functions, and their inverses.

#include <cmath>

#include "ops/builder/series.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor arcTangent(const Tensor& y, const Tensor& x) {
  static const Series kRatio(0, 1, [](Exact u) { return std::atan(std::sqrt(u)) / std::sqrt(u); });
  Tensor low = minimum(abs(y), abs(x)), high = maximum(abs(y), abs(x));
  Tensor slope = where(low == high, (low != 0).to(y.dtype), low / high);
  Tensor angle = slope * kRatio(square(slope));
  angle = where(abs(y) > abs(x), kPi / 2 - angle, angle);
  return negatedIf(isNegative(y), where(isNegative(x), kPi - angle, angle));
}

Tensor otherLeg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// Beyond it, one is nothing beside the square of a number.
constexpr double kHuge = 1e9;

}  // namespace

LAZULI_POINTWISE_FLOAT("aten::sin", (Tensor x)) { return sin(x); }
LAZULI_POINTWISE_FLOAT("aten::cos", (Tensor x)) { return cos(x); }
LAZULI_POINTWISE_FLOAT("aten::tan", (Tensor x)) { return sin(x) / cos(x); }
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
  return where(isNan(x), x, (x < 0).to(x.dtype) * kPi);
}

LAZULI_POINTWISE("aten::hypot", (Tensor a, Tensor b)) {
  Tensor low = minimum(abs(a), abs(b)), high = maximum(abs(a), abs(b));
  return where(isInfinite(a) | isInfinite(b), kInfinity,
               where(high == 0, 0, high * sqrt(1 + square(low / high))));
}

// The exponential itself overflows a little sooner than these do, so they square its root.
LAZULI_POINTWISE_FLOAT("aten::sinh", (Tensor x)) {
  Tensor less = expm1(abs(x)), root = exp(0.5 * abs(x));
  return negatedIf(isNegative(x),
                   where(abs(x) < 20, 0.5 * (less + less / (less + 1)), 0.5 * root * root));
}

LAZULI_POINTWISE_FLOAT("aten::cosh", (Tensor x)) {
  Tensor root = exp(0.5 * abs(x));
  return 0.5 * root * root + 0.5 / square(root);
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
