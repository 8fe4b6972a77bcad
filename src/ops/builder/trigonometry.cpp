#include "ops/builder/trigonometry.h"

#include <cmath>

#include "ops/builder/series.h"

namespace lazuli::ops {

Tensor arcTangent(const Tensor& y, const Tensor& x) {
  static const Series kRatio(0, 1, [](Exact u) { return std::atan(std::sqrt(u)) / std::sqrt(u); });
  Tensor low = minimum(abs(y), abs(x)), high = maximum(abs(y), abs(x));
  Tensor slope = where(low == high, (low != 0).to(y.dtype), low / high);
  Tensor angle = slope * kRatio(square(slope));
  angle = where(abs(y) > abs(x), kPi / 2 - angle, angle);
  return negatedIf(isNegative(y), where(isNegative(x), kPi - angle, angle));
}

Tensor hypot(const Tensor& a, const Tensor& b) {
  Tensor low = minimum(abs(a), abs(b)), high = maximum(abs(a), abs(b));
  return where(isInfinite(a) | isInfinite(b), kInfinity,
               where(high == 0, 0, high * sqrt(1 + square(low / high))));
}

// The exponential itself overflows a little sooner than these do, so they square its root.

Tensor sinh(const Tensor& x) {
  Tensor less = expm1(abs(x)), root = exp(0.5 * abs(x));
  return negatedIf(isNegative(x),
                   where(abs(x) < 20, 0.5 * (less + less / (less + 1)), 0.5 * root * root));
}

Tensor cosh(const Tensor& x) {
  Tensor root = exp(0.5 * abs(x));
  return 0.5 * root * root + 0.5 / square(root);
}

}  // namespace lazuli::ops
