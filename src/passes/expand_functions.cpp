// TOSA rounds when it casts, and raises only what is not negative.

#include <cmath>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Tensor isOdd(const Tensor& whole) { return floor(whole * 0.5) * 2 != whole; }

Tensor roundToEven(const Tensor& x) {
  Tensor low = floor(x), fraction = x - low;
  return where((fraction > 0.5) | ((fraction == 0.5) & isOdd(low)), ceil(x), low);
}

/// Long division, in which every subtraction is exact.
Tensor remainder(const Tensor& a, const Tensor& b) {
  Tensor divisor = abs(b), isValid = (abs(a) < kInfinity) & (divisor > 0);
  Tensor dividend = where(isValid, abs(a), 0);
  Tensor largest =
      loop({true, where(isValid, divisor, kInfinity)}, [&](const Tensors& state) -> Tensors {
        Tensor fits = state[1] * 2 <= dividend;
        return {anyOf(fits), where(fits, state[1] * 2, state[1])};
      })[1];
  Tensor rest = loop({true, dividend, largest}, [&](const Tensors& state) -> Tensors {
    Tensor left = where(state[1] >= state[2], state[1] - state[2], state[1]),
           goesOn = isValid & (left >= divisor);
    return {anyOf(goesOn), left, where(goesOn, state[2] * 0.5, state[2])};
  })[1];
  return where(isValid, where(a < 0, -rest, rest), NAN);
}

Tensor power(const Tensor& x, const Tensor& y) {
  // TOSA's own power must never see a base of zero, or an operand that is not finite.
  Tensor base = abs(x), isOrdinary = (base > 0) & (base < kInfinity) & (abs(y) < kInfinity);
  Tensor ordinary = pow(where(isOrdinary, base, 1), where(isOrdinary, y, 1));
  Tensor magnitude =
      where((y == 0) | (base == 1), 1, where(isOrdinary, ordinary, exp(y * log(base))));
  Tensor whole = isWhole(y);
  return where(~whole & (x < 0) & (x > -kInfinity), NAN,
               where(whole & isOdd(y) & isNegative(x), -magnitude, magnitude));
}

// Near 0 these two are series, since TOSA's `exp` and `log` are accurate there only absolutely.

Tensor expMinusOne(const Tensor& x) {
  Tensor series = 1;
  for (int n = 8; n > 1; --n) series = 1 + x * (1.0 / n) * series;
  return where(abs(x) < 0.5, x * series, exp(x) - 1);
}

/// It is `2 * atanh(x / (2 + x))`.
Tensor logOfOnePlus(const Tensor& x) {
  Tensor twice = x / (1 + x * 0.5), squared = square(twice) * 0.25, series = 1.0 / 15;
  for (int n = 13; n > 0; n -= 2) series = 1.0 / n + squared * series;
  return where(abs(x) < 0.5, twice * series, log(1 + x));
}

Replacement expandFunctions(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  if (!function) return {};
  Tensor a = operandOf(op, 0), b = operandOf(op, op->getNumOperands() - 1);
  if (!isFloat(a.dtype))
    return function.getFunction() == Fn::Rem ? Replacement(a - a / b * b) : std::nullopt;
  switch (DType dtype = prim::dtypeOf(function); function.getFunction()) {
    case Fn::Cast: return category(dtype) == 1 ? Replacement(trunc(a).to(dtype)) : std::nullopt;
    case Fn::Round: return roundToEven(a);
    case Fn::Rem: return remainder(a, b);
    case Fn::Pow: return power(a, b);
    case Fn::Expm1: return expMinusOne(a);
    case Fn::Log1p: return logOfOnePlus(a);
    case Fn::Log2: return binaryLogarithm(a);
    default: return {};
  }
}

}  // namespace

const Expansion kExpandFunctions{"expand-functions", "Compose the scalar functions that TOSA lacks",
                                 expandFunctions};

}  // namespace lazuli::passes
