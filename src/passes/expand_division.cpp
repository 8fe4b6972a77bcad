// TOSA divides by a reciprocal and takes a root by way of `rsqrt`, so 21 / 7 may miss 3 and the
// root of 49 may miss 7. One step of Newton's method, from a residual without rounding, mends that.

#include <cmath>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

/// Veltkamp's halves of a float32, whose products are exact.
std::pair<Tensor, Tensor> halvesOf(const Tensor& x) {
  Tensor scaled = x * 4097.0, high = scaled - (scaled - x);
  return {high, x - high};
}

/// `x - a * b` by Dekker's product, where the two nearly cancel.
Tensor residual(const Tensor& x, const Tensor& a, const Tensor& b) {
  auto [aHigh, aLow] = halvesOf(a);
  auto [bHigh, bLow] = a.value == b.value ? std::pair(aHigh, aLow) : halvesOf(b);
  Tensor product = a * b;
  return x - product - (aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow);
}

/// The residual of a tiny `x` would underflow, and a huge one has no halves.
Tensor unlessExtreme(const Tensor& x, const Tensor& better, const Tensor& rough) {
  return where((abs(x) > 0x1p-100) & (abs(better) < kInfinity), better, rough);
}

Tensor exactQuotient(Tensor a, Tensor b, std::optional<double> known) {
  // The reciprocal must neither overflow nor underflow.
  if (!known || !(std::abs(*known) > 0x1p-64 && std::abs(*known) < 0x1p64)) {
    Tensor scale = where(abs(b) < 0x1p-64, 0x1p64, where(abs(b) > 0x1p64, 0x1p-64, 1.0));
    a = a * scale, b = b * scale;
  }
  Tensor rough = a / b;
  return unlessExtreme(a, rough + residual(a, rough, b) / b, rough);
}

Tensor exactRoot(const Tensor& x) {
  Tensor rough = sqrt(x);
  return unlessExtreme(x, rough + residual(x, rough, rough) * 0.5 / rough, rough);
}

bool isReciprocal(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  return function && function.getFunction() == Fn::Div && prim::isSplatOf(op->getOperand(0), 1);
}

/// Whether all that comes of it goes into matmuls and convolutions, which round anyway.
bool isOnlyContracted(Operation* op) {
  constexpr size_t kMostFollowed = 64;
  llvm::SetVector<Operation*> reached;
  reached.insert(op);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (reached[i]->getNumResults() == 0 || i == kMostFollowed) return false;
    for (Operation* user : reached[i]->getUsers())
      if (!isa<prim::MatmulOp, prim::ConvOp>(user)) reached.insert(user);
  }
  return true;
}

/// Whether it is part of an `rsqrt`, which TOSA has.
bool isOnlyInverted(Operation* root) { return llvm::all_of(root->getUsers(), isReciprocal); }

Replacement expandDivision(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  if (!function || !isFloat(prim::dtypeOf(function)) || isHalf(prim::dtypeOf(function))) return {};
  if (function.getFunction() == Fn::Sqrt && !isOnlyInverted(op) && !isOnlyContracted(op))
    return exactRoot(operandOf(op, 0));
  if (function.getFunction() != Fn::Div || isReciprocal(op) || isOnlyContracted(op)) return {};
  Tensor a = operandOf(op, 0);
  std::optional<prim::Number> splat = prim::splatOf(op->getOperand(1));
  if (!splat) return exactQuotient(a, unbroadcast(op->getOperand(1)), {});
  double known = std::get<double>(*splat);
  if (int exponent = 0; std::abs(std::frexp(known, &exponent)) == 0.5 && std::abs(exponent) < 64)
    return {};
  return exactQuotient(a, literal(known, a.dtype), known);
}

}  // namespace

const Expansion kExpandDivision{
    "expand-division", "Refine quotients and roots, so that exact ones are exact", expandDivision};

}  // namespace lazuli::passes
