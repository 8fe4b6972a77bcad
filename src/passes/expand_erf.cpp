#include <numbers>

#include "passes/expansion.h"
#include "support/approximations.h"

namespace lazuli::passes {
namespace {

Tensor polynomial(const Tensor& x, std::span<const double> coefficients) {
  Tensor total = coefficients[0];
  for (double coefficient : coefficients.subspan(1)) total = total * x + coefficient;
  return total;
}

/// `erf(x) = 2 / sqrt(pi) * x * exp(-x^2) * (1 + 2x^2/3 * (1 + 2x^2/5 * (1 + ...)))`, in which
/// nothing cancels. Beyond 6 it rounds to 1.
Tensor erfBySeries(const Tensor& given) {
  constexpr int kTerms = 100;
  Tensor x = clamp(given, -6, 6), squared = square(x), total = 1;
  for (int n = kTerms; n > 0; --n) total = 1 + total * squared * (2.0 / (2 * n + 1));
  return clamp(2 * std::numbers::inv_sqrtpi * x * exp(-squared) * total, -1, 1);
}

Replacement expandErf(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  if (!function) return {};
  Tensor x = operandOf(op, 0);
  if (function.getFunction() == Fn::Log2) return binaryLogarithm(x);
  if (function.getFunction() != Fn::Erf) return {};
  if (x.dtype == DType::Float64) return erfBySeries(x);
  Tensor squared = square(x);
  return where(squared > kErfLimit * kErfLimit, sign(x),
               x * polynomial(squared, kErfAbove) / polynomial(squared, kErfBelow));
}

}  // namespace

const Expansion kExpandErf{"expand-erf", "Compose erf and log2, which StableHLO lacks", expandErf};

}  // namespace lazuli::passes
