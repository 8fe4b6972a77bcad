// Element-wise arithmetic on two or three tensors.

#include <cmath>

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor scaled(const Tensor& x, const Scalar& alpha) {
  require(isInexact(x.dtype) || !isInexact(alpha.dtype),
          "an integer tensor needs an integer factor");
  return x * fitted(alpha, x.dtype);
}

/// Applies `divide` to the promoted operands, and fails the run if an integer divisor is 0.
Tensor dividing(const Tensor& a, const Tensor& b, const auto& divide) {
  DType dtype = resultType({a, b});
  Tensor divisor = b.to(widened(dtype));
  double known = b.constant().value_or(0);
  if (!isFloat(dtype) && (known == 0 || !fitsInto(known, dtype)))
    checkAll(divisor != 0, 0, "ZeroDivisionError", false);
  return likeOperands(divide(a.to(widened(dtype)), divisor).to(dtype), {a, b});
}

/// Whether truncating division overshot the floor, given its remainder.
Tensor overshot(const Tensor& rest, const Tensor& divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

Tensor floorDivide(const Tensor& a, const Tensor& b) {
  Tensor rest = a % b, correction = overshot(rest, b).to(a.dtype);
  if (!isFloat(a.dtype)) return a / b - correction;
  // floor(a / b) can be off by one, since the quotient is rounded first.
  return where(b == 0, a / b, round((a - rest) / b - correction));
}

Tensor integerPower(Tensor base, const Tensor& exponent) {
  Tensor inverse = where(abs(base) == 1, where((exponent & 1) == 1, base, 1), 0);
  Tensor result = full({}, 1, base.dtype);
  // No product is larger than the result, so a target that checks for overflow sees none in vain.
  Tensor bits = maximum(exponent, 0);
  for (int bit = 0; bit < 8 * byteWidth(base.dtype); ++bit) {
    result = result * where((bits & 1) == 1, base, 1);
    bits = bits >> 1;
    base = square(where(bits != 0, base, 1));
  }
  return where(exponent < 0, inverse, result);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  return isInexact(base.dtype) ? pow(base, exponent) : integerPower(base, exponent);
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
  require(isInexact(from.dtype), "is not defined for {}", from.dtype);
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

LAZULI_OP("aten::floor_divide aten::floor_divide.Scalar", (Tensor a, Tensor b)) {
  return dividing(a, b, floorDivide);
}

LAZULI_OP("aten::div.Tensor_mode aten::div.Scalar_mode",
          (Tensor a, Tensor b, optional<std::string> mode)) {
  if (!mode) return call("aten::div.Tensor", {a, b});
  require(mode == "floor" || mode == "trunc", "the rounding mode is floor or trunc, not {}", *mode);
  if (mode == "floor") return dividing(a, b, floorDivide);
  return dividing(a, b, [dtype = resultType({a, b})](const Tensor& x, const Tensor& y) {
    return isFloat(dtype) ? trunc((x / y).to(dtype)) : x / y;
  });
}

LAZULI_OP("aten::fmod.Tensor aten::fmod.Scalar", (Tensor a, Tensor b)) {
  return dividing(a, b, [](const Tensor& x, const Tensor& y) { return x % y; });
}

LAZULI_OP("aten::remainder.Tensor aten::remainder.Scalar aten::remainder.Scalar_Tensor",
          (Tensor a, Tensor b)) {
  return dividing(a, b, [](const Tensor& x, const Tensor& y) {
    Tensor rest = x % y;
    // An integer sum must not overflow, even where it is discarded.
    return isFloat(rest.dtype) ? where(overshot(rest, y), rest + y, rest)
                               : rest + where(overshot(rest, y), y, 0);
  });
}

LAZULI_POINTWISE("aten::pow.Tensor_Tensor aten::pow.Scalar", (Tensor base, Tensor exponent)) {
  return power(base, exponent);
}

LAZULI_OP("aten::pow.Tensor_Scalar", (Tensor self, Scalar exponent)) {
  DType dtype = resultType({self, exponent});
  if (isHalf(dtype)) requireFit(exponent, dtype);
  Tensor x = self.to(widened(dtype));
  auto raise = [&]() -> Tensor {
    if (!isInexact(dtype) && !exponent.constant())
      checkAll(exponent >= 0, exponent, "an integer has no power of {}", false);
    double known = exponent.constant().value_or(NAN);
    require(isInexact(dtype) || !(known < 0), "an integer has no negative power");
    if (known == 1) return x;
    if (known == 2) return x * x;
    if (known == 3) return x * x * x;
    if (known == -1) return 1 / x;
    if (known == -2) return 1 / (x * x);
    // A root differs from a power at -0 and at -infinity. Eager takes one, except in float16.
    bool takesRoots = isFloat(exponent.dtype) && dtype != DType::Float16;
    if (takesRoots && known == 0.5) return sqrt(x);
    if (takesRoots && known == -0.5) return rsqrt(x);
    Tensor general = power(x, isInexact(dtype) ? exponent.to(x.dtype) : fitted(exponent, dtype));
    if (isComplex(dtype)) general = where(exponent == 0, 1, general);
    if (!takesRoots || exponent.constant()) return general;
    return where(exponent == 0.5, sqrt(x), where(exponent == -0.5, rsqrt(x), general));
  };
  return likeOperands(raise().to(dtype), {self});
}

LAZULI_POINTWISE("aten::maximum aten::max.other aten::clamp_min.Tensor", (Tensor a, Tensor b)) {
  return maximum(a, b);
}

LAZULI_POINTWISE("aten::minimum aten::min.other aten::clamp_max.Tensor", (Tensor a, Tensor b)) {
  return minimum(a, b);
}

LAZULI_POINTWISE("aten::clamp.Tensor", (Tensor x, optional<Tensor> low, optional<Tensor> high)) {
  require(low || high, "needs a bound");
  if (low) x = maximum(x, *low);
  return high ? minimum(x, *high) : x;
}

LAZULI_OP("aten::clamp", (Tensor x, optional<Tensor> low, optional<Tensor> high)) {
  DType dtype = resultType({x, low.value_or(x), high.value_or(x)});
  for (const optional<Tensor>& bound : {low, high})
    if (bound) requireBoundFits(*bound, dtype);
  return call("aten::clamp.Tensor", {x, low, high});
}

LAZULI_OP("aten::clamp_min", (Tensor x, Tensor low)) { return call("aten::clamp", {x, low, {}}); }
LAZULI_OP("aten::clamp_max", (Tensor x, Tensor high)) { return call("aten::clamp", {x, {}, high}); }

LAZULI_POINTWISE("aten::addcmul", (Tensor self, Tensor a, Tensor b, Scalar value)) {
  require(self.dtype != DType::Bool, "is not defined for bool");
  return self + a * fitted(value, a.dtype) * b;
}

LAZULI_POINTWISE("prims::fma", (Tensor a, Tensor b, Tensor c)) { return a * b + c; }

LAZULI_OP("aten::addcdiv", (Tensor self, Tensor a, Tensor b, Scalar value)) {
  require(isInexact(a.dtype) || isInexact(b.dtype), "does not divide integers");
  DType dtype = resultType({self, a, b}), wide = widened(dtype);
  return likeOperands((self.to(wide) + scaled(a.to(wide), value) / b.to(wide)).to(dtype),
                      {self, a, b});
}

LAZULI_OP("aten::lerp.Scalar aten::lerp.Tensor", (Tensor from, Tensor to, Tensor weight)) {
  const DType dtype = resultType({from, to, weight}), wide = widened(dtype);
  require(from.dtype == to.dtype && (weight.rank() == 0 || weight.dtype == from.dtype),
          "the dtypes {}, {} and {} differ", from.dtype, to.dtype, weight.dtype);
  return likeOperands(lerp(from.to(wide), to.to(wide), weight.to(wide)).to(dtype),
                      {from, to, weight});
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
