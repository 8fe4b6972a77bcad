#include "ir/size_arithmetic.h"

#include <cmath>

namespace lazuli::prim {
namespace {

/// `a` and `b` are the first and the last operand.
std::optional<double> applyToNumbers(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::Cast: return a;
    case Fn::Neg: return -a;
    case Fn::Abs: return std::abs(a);
    case Fn::Floor: return std::floor(a);
    case Fn::Ceil: return std::ceil(a);
    case Fn::Round: return std::nearbyint(a);
    case Fn::Sqrt: return std::sqrt(a);
    case Fn::Log2: return std::log2(a);
    case Fn::Add: return a + b;
    case Fn::Sub: return a - b;
    case Fn::Mul: return a * b;
    case Fn::Div: return a / b;
    case Fn::Rem: return std::fmod(a, b);
    case Fn::Pow: return std::pow(a, b);
    case Fn::Max: return std::max(a, b);
    case Fn::Min: return std::min(a, b);
    case Fn::Eq: return a == b;
    case Fn::Ne: return a != b;
    case Fn::Lt: return a < b;
    case Fn::Le: return a <= b;
    default: return {};
  }
}

std::optional<double> applyToTruths(Fn fn, bool a, bool b) {
  return fn == Fn::And ? a && b : fn == Fn::Or ? a || b : a != b;
}

struct SizeEvaluator {
  std::optional<double> operator()(mlir::Value value, int depth) {
    constexpr int kDeepest = 100;
    if (auto found = results.find(value); found != results.end()) return found->second;
    std::optional<double> result;
    if (depth < kDeepest && rankOf(value) == 0) result = compute(value, depth);
    if (result && !isFloat(dtypeOf(value)))
      result = dtypeOf(value) == DType::Bool ? double(*result != 0) : std::trunc(*result);
    return results[value] = result;
  }

  std::optional<double> compute(mlir::Value value, int depth) {
    if (std::optional<Number> number = splatOf(value))
      return std::visit([](auto known) { return double(known); }, *number);
    if (auto size = value.getDefiningOp<SizeOp>()) return double(valueOf(size.getValue()[0]));
    auto map = value.getDefiningOp<MapOp>();
    if (!map || (isFloat(dtypeOf(map)) && dtypeOf(map) != DType::Float64)) return {};
    std::vector<double> operands;
    for (mlir::Value operand : map.getInputs()) {
      std::optional<double> number = (*this)(operand, depth + 1);
      if (!number) return {};
      operands.push_back(*number);
    }
    Fn fn = map.getFunction();
    if (fn == Fn::Select) return operands[operands[0] != 0 ? 1 : 2];
    if (isBitwise(fn) && dtypeOf(map) == DType::Bool)
      return applyToTruths(fn, operands[0] != 0, operands[1] != 0);
    return applyToNumbers(fn, operands.front(), operands.back());
  }

  llvm::function_ref<int64_t(Size)> valueOf;
  llvm::DenseMap<mlir::Value, std::optional<double>> results{0};
};

}  // namespace

std::optional<double> evaluateOnSizes(mlir::Value value, llvm::function_ref<int64_t(Size)> valueOf,
                                      std::span<const std::pair<mlir::Value, int64_t>> known) {
  SizeEvaluator evaluate{valueOf};
  for (auto [argument, number] : known) evaluate.results[argument] = double(number);
  std::optional<double> result = evaluate(value, 0);
  constexpr double kLargestExact = 0x1p53;
  return result && std::abs(*result) <= kLargestExact ? result : std::nullopt;
}

}  // namespace lazuli::prim
