#include "targets/integers.h"

#include <cmath>

#include "passes/quantized_operands.h"
#include "targets/channel_numbers.h"
#include "targets/rescaling.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using ops::Tensor;

/// Sums of so many products stay under 2^30.
constexpr int64_t kDeepestSum = 1 << 15;

bool isKnownToBeZero(const std::optional<Tensor>& zero) {
  std::optional<ChannelNumbers> known =
      zero ? ChannelNumbers::of(toValue(*zero)) : ChannelNumbers(0);
  return known && llvm::all_of(known->values, [](double each) { return each == 0; });
}

/// The input's zero point once that is signed, if it is one known int8.
std::optional<int64_t> fixedZeroOf(const ops::Quantized& input) {
  std::optional<ChannelNumbers> known =
      input.zero ? ChannelNumbers::of(toValue(*input.zero)) : ChannelNumbers(0);
  return known && known->isSingle() ? signedZeroPoint((*known)[0], input.integers.dtype)
                                    : std::nullopt;
}

class IntegerContraction {
 public:
  IntegerContraction(const passes::QuantizedOperands& operands, const Target& target)
      : operands_(operands), target_(target), fixedZero_(fixedZeroOf(operands.input)) {}

  bool isPossible(DType dtype) const {
    const Tensor& weight = operands_.weight.integers;
    const bool isPadded =
        llvm::any_of(operands_.geometry.padding, [](int64_t margin) { return margin > 0; });
    return !isFloat(operands_.input.integers.dtype) && operands_.groupsOfTerms == 1 &&
           (fixedZero_ || !isPadded) &&
           (!isFloat(dtype) || weight.numel() / weight.shape[0] <= kDeepestSum);
  }

  Tensor build(DType dtype, Rescaling& rescaling) const {
    const auto& [weight, weightZero, scale] = operands_.weight;
    const Tensor input = asSigned(operands_.input.integers);
    auto sumsWith = [&](const Tensor& filter) {
      Tensor sums = lessFixedZero(input, filter);
      rescaling.noteSums(sums);
      if (fixedZero_) return sums.to(dtype);
      const Tensor zero =
          *operands_.input.zero - (operands_.input.integers.dtype == DType::UInt8 ? 128 : 0);
      return sums.to(dtype) - zero * totalsOf(filter).to(dtype);
    };
    Tensor sums = sumsWith(weight);
    if (!isKnownToBeZero(weightZero)) {
      Shape ones = weight.shape;
      if (operands_.geometry.groups == 1) ones[0] = 1;
      sums = sums - along(flat(*weightZero), 1, sums.rank()).to(dtype) *
                        sumsWith(ops::full(ones, 1, DType::Int8));
    }
    return operands_.scaled(sums);
  }

 private:
  /// The sum of each output's weights.
  static Tensor totalsOf(const Tensor& filter) {
    return along(flat(sum(filter.to(DType::Int32), range(1, filter.rank()))), 1, filter.rank());
  }

  Tensor lessFixedZero(const Tensor& input, const Tensor& filter) const {
    ops::ConvGeometry geometry = operands_.geometry;
    const int64_t zero = fixedZero_.value_or(0);
    if (zero == 0 || (target_.takesZeroPoint && target_.takesZeroPoint(geometry)))
      return integerContraction(input, zero, filter, geometry);
    Shape margins = toShape(std::exchange(geometry.padding, Ints(geometry.padding.size())));
    margins.insert(margins.begin(), 2, 0);
    return integerContraction(pad(input, zero, margins, margins), 0, filter, geometry) -
           totalsOf(filter) * zero;
  }

  const passes::QuantizedOperands& operands_;
  const Target& target_;
  std::optional<int64_t> fixedZero_;
};

}  // namespace

bool keepIntegers(func::FuncOp function, const Target& target) {
  std::vector<Operation*> all;
  function.walk([&](Operation* op) { all.push_back(op); });
  OpBuilder builder(function.getContext());
  ops::Emission emission(builder);
  Rescaling rescaling;
  bool hasChanged = false;
  for (Operation* op : all) {
    if (op->getNumResults() != 1) continue;
    builder.setInsertionPoint(op);
    emission.location = op->getLoc();
    Value result = op->getResult(0);
    std::optional<Tensor> replacement =
        target.rescales ? rescaling.replacementFor(op) : std::nullopt;
    if (std::optional<passes::QuantizedOperands> operands = passes::quantizedOperandsOf(op))
      if (IntegerContraction contraction(*operands, target);
          contraction.isPossible(prim::dtypeOf(result)))
        replacement = contraction.build(prim::dtypeOf(result), rescaling);
    if (!replacement) continue;
    result.replaceAllUsesWith(toValue(reshape(*replacement, prim::shapeOf(result))));
    op->erase();
    hasChanged = true;
  }
  prim::eraseDeadOps(function.front());
  return hasChanged;
}

}  // namespace lazuli::targets
