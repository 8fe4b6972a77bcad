// TOSA divides by a reciprocal, rounds when it casts, and raises only what is not negative.

#include <cmath>
#include <numbers>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Tensor isOdd(const Tensor& whole) { return floor(whole * 0.5) * 2 != whole; }

Tensor roundToEven(const Tensor& x) {
  Tensor low = floor(x), fraction = x - low;
  return where((fraction > 0.5) | ((fraction == 0.5) & isOdd(low)), ceil(x), low);
}

/// One step of Newton's method, after which a quotient that should be whole is.
Tensor preciseQuotient(const Tensor& a, const Tensor& b) {
  Tensor rough = a / b, better = rough + (a - rough * b) / b;
  return where(isNan(better), rough, better);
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
  Tensor magnitude = where((y == 0) | (abs(x) == 1), 1, binary(Fn::Pow, abs(x), y)),
         whole = isWhole(y);
  return where(~whole & (x < 0) & (x > -kInfinity), NAN,
               where(whole & isOdd(y) & isNegative(x), -magnitude, magnitude));
}

// Kahan's forms, in which the rounding of `u` cancels.

Tensor expMinusOne(const Tensor& x) {
  Tensor u = exp(x);
  return where(u == 1, x, where(abs(x) < 1, (u - 1) * (x / log(u)), u - 1));
}

Tensor logOfOnePlus(const Tensor& x) {
  Tensor u = 1 + x;
  return where(u == 1, x, where(abs(x) < 1, log(u) * (x / (u - 1)), log(u)));
}

bool isRounded(Operation* op) {
  return llvm::any_of(op->getUsers(), [](Operation* user) {
    auto next = dyn_cast<prim::MapOp>(user);
    return next && (next.getFunction() == Fn::Floor || next.getFunction() == Fn::Ceil ||
                    (next.getFunction() == Fn::Cast && category(prim::dtypeOf(next)) == 1));
  });
}

Replacement expandFunctions(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  if (!function) return {};
  Tensor a = operandOf(op, 0), b = operandOf(op, op->getNumOperands() - 1);
  if (!isFloat(a.dtype))
    return function.getFunction() == Fn::Rem ? Replacement(a - a / b * b) : std::nullopt;
  switch (DType dtype = prim::dtypeOf(function); function.getFunction()) {
    case Fn::Cast: return category(dtype) == 1 ? Replacement(trunc(a).to(dtype)) : std::nullopt;
    case Fn::Div: return isRounded(op) ? Replacement(preciseQuotient(a, b)) : std::nullopt;
    case Fn::Round: return roundToEven(a);
    case Fn::Rem: return remainder(a, b);
    case Fn::Pow: return power(a, b);
    case Fn::Expm1: return expMinusOne(a);
    case Fn::Log1p: return logOfOnePlus(a);
    case Fn::Log2: return log(a) * std::numbers::log2e;
    default: return {};
  }
}

}  // namespace

const Expansion kExpandFunctions{"expand-functions", "Compose the scalar functions that TOSA lacks",
                                 expandFunctions};

}  // namespace lazuli::passes
