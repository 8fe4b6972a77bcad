// Element-wise arithmetic on two or three tensors.

#include <cmath>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor scaled(const Tensor& x, const Scalar& alpha) {
  require(isFloat(x.dtype) || !isFloat(alpha.dtype), "an integer tensor needs an integer factor");
  return x * alpha.to(x.dtype);
}

Tensor checkedDivisor(const Tensor& divisor) {
  if (!isFloat(divisor.dtype)) checkAll(divisor != 0, 0, "ZeroDivisionError", false);
  return divisor;
}

/// Whether truncating division overshot the floor, given its remainder.
Tensor overshot(const Tensor& rest, const Tensor& divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

Tensor floorDivide(const Tensor& a, const Tensor& b) {
  Tensor rest = a % checkedDivisor(b), correction = overshot(rest, b).to(a.dtype);
  if (!isFloat(a.dtype)) return a / b - correction;
  // floor(a / b) can be off by one, since the quotient is rounded first.
  return where(b == 0, a / b, round((a - rest) / b - correction));
}

Tensor integerPower(Tensor base, const Tensor& exponent) {
  Tensor inverse = where(abs(base) == 1, where((exponent & 1) == 1, base, 1), 0);
  Tensor result = full({}, 1, base.dtype);
  for (int bit = 0; bit < 8 * byteWidth(base.dtype); ++bit) {
    result = where((exponent >> bit & 1) == 1, result * base, result);
    base = square(base);
  }
  return where(exponent < 0, inverse, result);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  return isFloat(base.dtype) ? pow(base, exponent) : integerPower(base, exponent);
}

Tensor greatestDivisor(const Tensor& a, const Tensor& b) {
  require(category(a.dtype) == 1, "is not defined for {}", a.dtype);
  Shape shape = broadcastShapes(a.shape, b.shape);
  return loop({true, broadcast(abs(a), shape), broadcast(abs(b), shape)},
              [](const Tensors& state) -> Tensors {
                Tensor isDone = state[2] == 0, rest = where(isDone, 0, state[1] % state[2]);
                return {anyOf(rest != 0), where(isDone, state[1], state[2]), rest};
              })[1];
}

Tensor timesLog(const Tensor& x, const Tensor& y, const Tensor& logarithm) {
  return where((x == 0) & ~isNan(y), 0, x * logarithm);
}

Tensor lerp(const Tensor& from, const Tensor& to, const Tensor& weight) {
  require(isFloat(from.dtype), "is not defined for {}", from.dtype);
  return where(abs(weight) < 0.5, from + weight * (to - from), to - (to - from) * (1 - weight));
}

}  // namespace

LAZULI_POINTWISE("aten::add.Tensor aten::add.Scalar", (Tensor a, Tensor b, Scalar alpha)) {
  return a + scaled(b, alpha);
}

LAZULI_POINTWISE("aten::sub.Tensor aten::sub.Scalar", (Tensor a, Tensor b, Scalar alpha)) {
  return a - scaled(b, alpha);
}

LAZULI_POINTWISE("aten::rsub.Tensor aten::rsub.Scalar", (Tensor a, Tensor b, Scalar alpha)) {
  return b - scaled(a, alpha);
}

LAZULI_POINTWISE("aten::mul.Tensor aten::mul.Scalar", (Tensor a, Tensor b)) { return a * b; }

LAZULI_POINTWISE_FLOAT("aten::div.Tensor aten::div.Scalar", (Tensor a, Tensor b)) { return a / b; }

LAZULI_POINTWISE("aten::floor_divide aten::floor_divide.Scalar", (Tensor a, Tensor b)) {
  return floorDivide(a, b);
}

LAZULI_OP("aten::div.Tensor_mode aten::div.Scalar_mode",
          (Tensor a, Tensor b, optional<std::string> mode)) {
  if (!mode) return call("aten::div.Tensor", {a, b});
  require(mode == "floor" || mode == "trunc", "the rounding mode is floor or trunc, not {}", *mode);
  DType dtype = resultType({a, b});
  Tensor x = a.to(widened(dtype)), y = b.to(widened(dtype));
  Tensor quotient = mode == "floor"  ? floorDivide(x, y)
                    : isFloat(dtype) ? trunc((x / y).to(dtype))
                                     : x / checkedDivisor(y);
  return likeOperands(quotient.to(dtype), {a, b});
}

LAZULI_POINTWISE("aten::fmod.Tensor aten::fmod.Scalar", (Tensor a, Tensor b)) {
  return a % checkedDivisor(b);
}

LAZULI_POINTWISE("aten::remainder.Tensor aten::remainder.Scalar aten::remainder.Scalar_Tensor",
                 (Tensor a, Tensor b)) {
  Tensor rest = a % checkedDivisor(b);
  return where(overshot(rest, b), rest + b, rest);
}

LAZULI_POINTWISE("aten::pow.Tensor_Tensor aten::pow.Scalar", (Tensor base, Tensor exponent)) {
  return power(base, exponent);
}

LAZULI_OP("aten::pow.Tensor_Scalar", (Tensor self, Scalar exponent)) {
  DType dtype = resultType({self, exponent});
  Tensor x = self.to(widened(dtype));
  auto raise = [&]() -> Tensor {
    if (!isFloat(dtype) && !exponent.constant())
      checkAll(exponent >= 0, exponent, "an integer has no power of {}", false);
    double known = exponent.constant().value_or(NAN);
    require(isFloat(dtype) || !(known < 0), "an integer has no negative power");
    if (known == 1) return x;
    if (known == 2) return x * x;
    if (known == 3) return x * x * x;
    if (known == 0.5) return sqrt(x);
    if (known == -0.5) return rsqrt(x);
    if (known == -1) return 1 / x;
    if (known == -2) return 1 / (x * x);
    return power(x, exponent.to(x.dtype));
  };
  return likeOperands(raise().to(dtype), {self});
}

LAZULI_POINTWISE("aten::maximum aten::max.other aten::clamp_min aten::clamp_min.Tensor",
                 (Tensor a, Tensor b)) {
  return maximum(a, b);
}

LAZULI_POINTWISE("aten::minimum aten::min.other aten::clamp_max aten::clamp_max.Tensor",
                 (Tensor a, Tensor b)) {
  return minimum(a, b);
}

LAZULI_POINTWISE("aten::clamp aten::clamp.Tensor",
                 (Tensor x, optional<Tensor> low, optional<Tensor> high)) {
  require(low || high, "needs a bound");
  if (low) x = maximum(x, *low);
  return high ? minimum(x, *high) : x;
}

LAZULI_POINTWISE("aten::addcmul", (Tensor self, Tensor a, Tensor b, Scalar value)) {
  return self + scaled(a, value) * b;
}

LAZULI_POINTWISE("prims::fma", (Tensor a, Tensor b, Tensor c)) { return a * b + c; }

LAZULI_OP("aten::addcdiv", (Tensor self, Tensor a, Tensor b, Scalar value)) {
  require(isFloat(a.dtype) || isFloat(b.dtype), "does not divide integers");
  DType dtype = resultType({self, a, b}), wide = widened(dtype);
  return likeOperands((self.to(wide) + scaled(a.to(wide), value) / b.to(wide)).to(dtype),
                      {self, a, b});
}
LAZULI_POINTWISE("aten::lerp.Scalar aten::lerp.Tensor", (Tensor from, Tensor to, Tensor weight)) {
  return lerp(from, to, weight);
}

LAZULI_POINTWISE("aten::fmax", (Tensor a, Tensor b)) { return where(isNan(b) | (a > b), a, b); }
LAZULI_POINTWISE("aten::fmin", (Tensor a, Tensor b)) { return where(isNan(b) | (a < b), a, b); }
LAZULI_POINTWISE("aten::gcd", (Tensor a, Tensor b)) { return greatestDivisor(a, b); }
LAZULI_POINTWISE("aten::lcm", (Tensor a, Tensor b)) {
  return where(a == 0, 0, abs(a / greatestDivisor(a, b) * b));
}

LAZULI_OP("aten::heaviside", (Tensor x, Tensor atZero)) {
  require(x.dtype == atZero.dtype, "the dtypes {} and {} differ", x.dtype, atZero.dtype);
  return likeOperands(where(x == 0, atZero, (x > 0).to(x.dtype)), {x, atZero});
}

LAZULI_POINTWISE("aten::logaddexp", (Tensor a, Tensor b)) { return logAddExp(a, b); }
LAZULI_POINTWISE("aten::logaddexp2", (Tensor a, Tensor b)) {
  return where(isInfinite(a) & (a == b), a,
               maximum(a, b) + log1p(pow(2, -abs(a - b))) * std::numbers::log2e);
}

LAZULI_POINTWISE_FLOAT("aten::xlogy.Tensor aten::xlogy.Scalar_Self aten::xlogy.Scalar_Other",
                       (Tensor x, Tensor y)) {
  return timesLog(x, y, log(y));
}

LAZULI_POINTWISE_FLOAT(
    "aten::special_xlog1py aten::special_xlog1py.self_scalar aten::special_xlog1py.other_scalar",
    (Tensor x, Tensor y)) {
  return timesLog(x, y, log1p(y));
}

}  // namespace lazuli::ops
