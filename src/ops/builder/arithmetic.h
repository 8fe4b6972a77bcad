// Element-wise arithmetic that broadcasts and promotes as PyTorch does.

#pragma once

#include <limits>
#include <numbers>

#include "ops/builder/primitives.h"

namespace lazuli::ops {

inline constexpr double kPi = std::numbers::pi, kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `torch.result_type`.
DType resultType(const Tensors& operands);

Tensor unary(Fn fn, const Tensor& x);
Tensor binary(Fn fn, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

inline Tensor operator-(const Tensor& x) { return unary(Fn::Neg, x); }
inline Tensor operator+(const Tensor& a, const Tensor& b) { return binary(Fn::Add, a, b); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return binary(Fn::Sub, a, b); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return binary(Fn::Mul, a, b); }
/// Truncates if both are integers.
inline Tensor operator/(const Tensor& a, const Tensor& b) { return binary(Fn::Div, a, b); }
inline Tensor operator%(const Tensor& a, const Tensor& b) { return binary(Fn::Rem, a, b); }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return binary(Fn::And, a, b); }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return binary(Fn::Or, a, b); }
inline Tensor operator^(const Tensor& a, const Tensor& b) { return binary(Fn::Xor, a, b); }
inline Tensor operator<<(const Tensor& a, const Tensor& b) { return binary(Fn::Shl, a, b); }
inline Tensor operator>>(const Tensor& a, const Tensor& b) { return binary(Fn::Shr, a, b); }
inline Tensor operator==(const Tensor& a, const Tensor& b) { return binary(Fn::Eq, a, b); }
inline Tensor operator!=(const Tensor& a, const Tensor& b) { return binary(Fn::Ne, a, b); }
inline Tensor operator<(const Tensor& a, const Tensor& b) { return binary(Fn::Lt, a, b); }
inline Tensor operator<=(const Tensor& a, const Tensor& b) { return binary(Fn::Le, a, b); }
inline Tensor operator>(const Tensor& a, const Tensor& b) { return b < a; }
inline Tensor operator>=(const Tensor& a, const Tensor& b) { return b <= a; }
inline Tensor operator~(const Tensor& x) { return x ^ literal(Size(-1), x.dtype); }

inline Tensor abs(const Tensor& x) { return unary(Fn::Abs, x); }
inline Tensor floor(const Tensor& x) { return unary(Fn::Floor, x); }
inline Tensor ceil(const Tensor& x) { return unary(Fn::Ceil, x); }
inline Tensor sqrt(const Tensor& x) { return unary(Fn::Sqrt, x); }
inline Tensor exp(const Tensor& x) { return unary(Fn::Exp, x); }
inline Tensor log(const Tensor& x) { return unary(Fn::Log, x); }
inline Tensor log1p(const Tensor& x) { return unary(Fn::Log1p, x); }
inline Tensor expm1(const Tensor& x) { return unary(Fn::Expm1, x); }
inline Tensor sin(const Tensor& x) { return unary(Fn::Sin, x); }
inline Tensor cos(const Tensor& x) { return unary(Fn::Cos, x); }
inline Tensor round(const Tensor& x) { return unary(Fn::Round, x); }
inline Tensor pow(const Tensor& a, const Tensor& b) { return binary(Fn::Pow, a, b); }
inline Tensor tanh(const Tensor& x) { return unary(Fn::Tanh, x); }
inline Tensor erf(const Tensor& x) { return unary(Fn::Erf, x); }
inline Tensor maximum(const Tensor& a, const Tensor& b) { return binary(Fn::Max, a, b); }
inline Tensor minimum(const Tensor& a, const Tensor& b) { return binary(Fn::Min, a, b); }

inline Tensor square(const Tensor& x) { return x * x; }
inline Tensor rsqrt(const Tensor& x) { return 1 / sqrt(x); }
Tensor sigmoid(Tensor x);
inline Tensor trunc(const Tensor& x) { return where(x < 0, ceil(x), floor(x)); }
inline Tensor isNan(const Tensor& x) { return binary(Fn::Ne, x, x); }
inline Tensor isInfinite(const Tensor& x) { return abs(x) == kInfinity; }
inline Tensor isWhole(const Tensor& x) { return floor(x) == x; }
/// Also true of a negative zero.
inline Tensor isNegative(const Tensor& x) { return (x < 0) | (1 / x < 0); }
inline Tensor negatedIf(const Tensor& condition, const Tensor& x) {
  return where(condition, -x, x);
}
inline Tensor logSigmoid(const Tensor& x) { return minimum(x, 0) - log1p(exp(-abs(x))); }
inline Tensor logAddExp(const Tensor& a, const Tensor& b) {
  return where(isInfinite(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))));
}
inline Tensor sign(const Tensor& x) { return (x > 0).to(x.dtype) - (x < 0).to(x.dtype); }
inline Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  return minimum(maximum(x, low), high);
}

inline Tensor full(const Shape& shape, const Tensor& value, DType dtype) {
  return broadcast(value.to(dtype), shape);
}

/// What changes nothing when `fn` combines it with another number.
Tensor identityOf(Fn fn, DType dtype);

/// Fails the run unless all of `ok` holds. An offending one of `values` replaces `{}`.
void checkAll(const Tensor& ok, const Tensor& values, const std::string& message, bool aboutIndex);

}  // namespace lazuli::ops
