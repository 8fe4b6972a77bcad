#include "targets/rescaling.h"

#include <cmath>

#include "passes/expansion.h"
#include "targets/channel_numbers.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using ops::fromValue;
using ops::Tensor;

/// The first operand, if the value is that function of it.
Value operandOfMap(Value value, Fn fn) {
  auto map = value ? value.getDefiningOp<prim::MapOp>() : nullptr;
  return map && map.getFunction() == fn ? map.getOperand(0) : Value();
}

/// Steps over `fn(value, number)`, and gives that number.
std::optional<double> peel(Value& value, Fn fn) {
  Value inner = operandOfMap(value, fn);
  auto known = inner ? ChannelNumbers::of(value.getDefiningOp()->getOperand(1)) : std::nullopt;
  if (!known || !known->isSingle() || std::isnan((*known)[0])) return {};
  value = inner;
  return (*known)[0];
}

/// The same view or pooling, of another tensor.
Tensor repeatOn(Operation* op, const Tensor& input) {
  Value operand = toValue(input);
  Operation* twin = ops::currentEmission()->builder.clone(*op);
  twin->setOperand(0, operand);
  twin->getResult(0).setType(
      prim::tensorType(op->getContext(), passes::resultShape(op), input.dtype));
  return fromValue(twin->getResult(0));
}

/// `(integers - zero) * scale`, for int8 or for a contraction's sums.
struct Term {
  bool isSums() const { return integers.dtype == DType::Int32; }

  Tensor integers;
  int64_t zero = 0;
  ChannelNumbers scale = 1;
};

/// The sum of the terms and the bias, clamped and pooled. A maximum may as well follow the
/// rounding.
struct LinearForm {
  bool isLinear() const { return low == -HUGE_VAL && high == HUGE_VAL && !maxPool; }
  bool isUniform() const {
    return bias.isSingle() &&
           llvm::all_of(terms, [](const Term& term) { return term.scale.isSingle(); });
  }

  std::vector<Term> terms;
  ChannelNumbers bias;
  double low = -HUGE_VAL, high = HUGE_VAL;
  Operation* maxPool = nullptr;
};

using Found = std::optional<LinearForm>;

class FormFinder {
 public:
  explicit FormFinder(const DenseSet<const void*>& sums) : sums_(sums) {}

  Found find(Value value) {
    Operation* op = value.getDefiningOp();
    if (!op || prim::dtypeOf(value) != DType::Float32 || --budget_ < 0) return {};
    if (Found form = dequantized(value)) return form;
    if (std::optional<double> bound = peel(value, Fn::Max))
      return clamped(find(value), *bound, HUGE_VAL);
    if (std::optional<double> bound = peel(value, Fn::Min))
      return clamped(find(value), -HUGE_VAL, *bound);
    if (operandOfMap(value, Fn::Mul))
      return product(find(op->getOperand(0)), ChannelNumbers::of(op->getOperand(1)));
    if (operandOfMap(value, Fn::Add))
      return total(summand(op->getOperand(0)), summand(op->getOperand(1)));
    if (isa<prim::ReshapeOp, prim::TransposeOp>(op)) return moved(find(op->getOperand(0)), op);
    auto composite = dyn_cast<prim::CompositeOp>(op);
    Found form = composite && composite.getKind() == "max_pool" ? find(op->getOperand(0)) : Found();
    return form && !std::exchange(form->maxPool, op) ? form : std::nullopt;
  }

 private:
  Found dequantized(Value value) const {
    const double zero = peel(value, Fn::Sub).value_or(0);
    Value source = operandOfMap(value, Fn::Cast);
    if (!source) return {};
    const Tensor integers = fromValue(source);
    if (sums_.contains(integers.value) && zero == 0) return LinearForm{{{integers}}};
    std::optional<int64_t> shifted = signedZeroPoint(zero, integers.dtype);
    if (!shifted) return {};
    return LinearForm{{{asSigned(integers), *shifted}}};
  }

  Found summand(Value value) {
    std::optional<ChannelNumbers> known = ChannelNumbers::of(value);
    return known ? LinearForm{{}, *known} : find(value);
  }

  static Found clamped(Found form, double low, double high) {
    if (form)
      form->low = std::clamp(form->low, low, high), form->high = std::clamp(form->high, low, high);
    return form;
  }

  static Found product(Found form, const std::optional<ChannelNumbers>& factor) {
    if (!form || !factor || (!form->isLinear() && !factor->isSingle()) ||
        !llvm::all_of(factor->values, [](double each) { return each > 0; }))
      return {};
    auto scale = [&](ChannelNumbers& numbers) {
      std::optional<ChannelNumbers> scaled = numbers.times(*factor);
      if (scaled) numbers = *scaled;
      return scaled.has_value();
    };
    form->low *= (*factor)[0], form->high *= (*factor)[0];
    return scale(form->bias) &&
                   llvm::all_of(form->terms, [&](Term& term) { return scale(term.scale); })
               ? form
               : std::nullopt;
  }

  static Found total(Found form, const Found& other) {
    auto bias = form && other ? form->bias.plus(other->bias) : std::nullopt;
    if (!bias || !form->isLinear() || !other->isLinear()) return {};
    form->bias = *bias;
    llvm::append_range(form->terms, other->terms);
    return form;
  }

  static Found moved(Found form, Operation* op) {
    if (!form) return {};
    auto areLast = [](const ChannelNumbers& numbers) {
      return numbers.isSingle() || numbers.dimsAfter == 0;
    };
    const Shape from = prim::shapeOf(op->getOperand(0)), to = passes::resultShape(op);
    const bool keepsChannels =
        isa<prim::ReshapeOp>(op) && !from.empty() && !to.empty() && from.back().same(to.back()) &&
        areLast(form->bias) &&
        llvm::all_of(form->terms, [&](const Term& term) { return areLast(term.scale); });
    if (form->maxPool || !(keepsChannels || form->isUniform())) return {};
    for (Term& term : form->terms) term.integers = repeatOn(op, term.integers);
    return form;
  }

  const DenseSet<const void*>& sums_;
  int budget_ =
      32;  // ops, so that a long chain of additions is not searched from each of its links
};

/// The numbers that a rescale adds to its result, and then clamps that to.
struct Grid {
  int64_t zero = 0, low = INT32_MIN, high = INT32_MAX;
};

Tensor rescaled(const Term& term, double factor, DType dtype, const Grid& grid = {}) {
  OpBuilder& builder = ops::currentEmission()->builder;
  Ints multipliers, shifts;
  for (double scale : term.scale.values) {
    int exponent = 0;
    multipliers.push_back(std::min<int64_t>(
        std::llround(std::ldexp(std::frexp(scale * factor, &exponent), 31)), INT32_MAX));
    shifts.push_back(31 - exponent);
  }
  auto setting = [&](StringRef name, const Ints& values) {
    return builder.getNamedAttr(name, builder.getDenseI64ArrayAttr(values));
  };
  const Tensor& input = term.integers;
  auto op = builder.create<prim::CompositeOp>(
      ops::currentEmission()->location,
      TypeRange(prim::tensorType(builder.getContext(), input.shape, dtype)),
      builder.getStringAttr("rescale"), toValue(input), builder.getStrArrayAttr({"input"}),
      builder.getDictionaryAttr({setting("multipliers", multipliers), setting("shifts", shifts),
                                 setting("dims", {input.rank() - 1 - term.scale.dimsAfter}),
                                 setting("zero_points", {term.zero, grid.zero}),
                                 setting("range", {grid.low, grid.high})}));
  return fromValue(op.getResult(0));
}

/// A new weight, shaped to broadcast.
Tensor wholeNumbers(const ChannelNumbers& numbers, Operation* user) {
  if (numbers.isSingle()) return std::llround(numbers[0]);
  auto words = std::make_shared<std::vector<int32_t>>();
  for (double number : numbers.values) words->push_back(int32_t(std::llround(number)));
  Ints shape(numbers.dimsAfter + 1, 1);
  shape[0] = std::ssize(*words);
  const Weight weight{
      DType::Int32, shape, {words, reinterpret_cast<const std::byte*>(words->data())}};
  return fromValue(
      addWeight(user->getParentOfType<func::FuncOp>(), weight, "bias", user->getLoc()));
}

/// The largest power of two by which the terms can be scaled up, so that their sum still fits.
double finenessFor(const LinearForm& form) {
  // A rescale takes any int32 if it scales by less than a half.
  constexpr double kFinest = 0x1p12, kLargestForSums = 0.25, kLargestForBytes = 0x1p20;
  double fineness = kFinest;
  for (const Term& term : form.terms)
    fineness = std::min(fineness, (term.isSums() ? kLargestForSums : kLargestForBytes) /
                                      std::ranges::max(term.scale.values));
  return std::exp2(std::floor(std::log2(fineness)));
}

std::optional<Tensor> inIntegers(LinearForm form, const Grid& grid, Operation* op) {
  constexpr double kSmallestScale = 0x1p-31, kLargestBias = 0x1p30, kCoarsestSum = 16;
  constexpr size_t kMostTerms = 3;
  auto isWithin = [](const ChannelNumbers& numbers, double low, double high) {
    return llvm::all_of(numbers.values, [&](double each) { return each >= low && each <= high; });
  };
  auto isUsable = [&](const Term& term) {
    return isWithin(term.scale, kSmallestScale, 1 / kSmallestScale) &&
           same(term.integers.shape, form.terms[0].integers.shape);
  };
  if (form.terms.empty() || form.terms.size() > kMostTerms || !llvm::all_of(form.terms, isUsable))
    return {};
  const double fineness = finenessFor(form);
  if (fineness < (form.terms.size() > 1 ? kCoarsestSum : 1)) return {};
  if (!isWithin(form.bias, 0, 0)) {
    auto sums = llvm::find_if(form.terms, std::mem_fn(&Term::isSums));
    auto bias = sums == form.terms.end()
                    ? std::nullopt
                    : form.bias.combined(sums->scale, [](double a, double b) { return a / b; });
    if (!bias || !isWithin(*bias, -kLargestBias, kLargestBias) ||
        op->getParentOp() != op->getParentOfType<func::FuncOp>())
      return {};
    sums->integers = sums->integers + wholeNumbers(*bias, op);
  }
  const Term& first = form.terms[0];
  if (form.terms.size() == 1) {
    constexpr double kRounding = 1e-5;
    const bool changesNothing = !first.isSums() && first.zero == grid.zero &&
                                isWithin(first.scale, 1 - kRounding, 1 + kRounding) &&
                                grid.low == INT8_MIN && grid.high == INT8_MAX;
    return changesNothing ? first.integers : rescaled(first, 1, DType::Int8, grid);
  }
  Tensor total = rescaled(first, fineness, DType::Int32);
  for (const Term& term : llvm::drop_begin(form.terms))
    total = total + rescaled(term, fineness, DType::Int32);
  return rescaled({total}, 1 / fineness, DType::Int8, grid);
}

}  // namespace

Tensor asSigned(const Tensor& bytes) {
  if (bytes.dtype == DType::Int8) return bytes;
  Value value = toValue(bytes);
  if (Operation* view = value.getDefiningOp();
      isa_and_nonnull<prim::ReshapeOp, prim::TransposeOp>(view))
    return repeatOn(view, asSigned(passes::operandOf(view, 0)));
  value = operandOfMap(value, Fn::Cast);
  Value earlier = peel(value, Fn::Add) == 128 ? operandOfMap(value, Fn::Cast) : Value();
  if (earlier && prim::dtypeOf(earlier) == DType::Int8) return fromValue(earlier);
  return (bytes.to(DType::Int32) - 128).to(DType::Int8);
}

std::optional<int64_t> signedZeroPoint(double zero, DType dtype) {
  if (dtype == DType::UInt8) return signedZeroPoint(zero - 128, DType::Int8);
  const bool fits =
      dtype == DType::Int8 && zero >= INT8_MIN && zero <= INT8_MAX && zero == std::round(zero);
  return fits ? std::optional(int64_t(zero)) : std::nullopt;
}

std::optional<Tensor> Rescaling::replacementFor(Operation* op) const {
  Value value = operandOfMap(op->getResult(0), Fn::Cast);
  const DType dtype = prim::dtypeOf(op->getResult(0));
  if (!value || (dtype != DType::Int8 && dtype != DType::UInt8)) return {};
  const std::optional<int64_t> high =
                                   signedZeroPoint(peel(value, Fn::Min).value_or(HUGE_VAL), dtype),
                               low =
                                   signedZeroPoint(peel(value, Fn::Max).value_or(HUGE_VAL), dtype),
                               zero = signedZeroPoint(peel(value, Fn::Add).value_or(0), dtype);
  value = operandOfMap(value, Fn::Round);
  Found form =
      value && high && low && zero && *low <= *high ? FormFinder(sums_).find(value) : std::nullopt;
  if (!form) return {};
  auto onGrid = [&](double bound) {
    return int64_t(std::clamp<double>(std::nearbyint(float(bound)) + double(*zero), *low, *high));
  };
  std::optional<Tensor> integers =
      inIntegers(*form, {*zero, onGrid(form->low), onGrid(form->high)}, op);
  if (integers && form->maxPool) integers = repeatOn(form->maxPool, *integers);
  if (!integers || dtype == DType::Int8) return integers;
  return (integers->to(DType::Int32) + 128).to(dtype);
}

}  // namespace lazuli::targets
