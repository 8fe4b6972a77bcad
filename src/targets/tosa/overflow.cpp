#include "targets/tosa/overflow.h"

#include <cmath>

#include "ir/location.h"
#include "ir/prim.h"
#include "ops/builder/arithmetic.h"
#include "ops/builder/emission.h"
#include "support/check_message.h"
#include "targets/checks.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using ops::fromValue;
using ops::Tensor;

constexpr double kInt32Span = 0x1p31;

bool isInt64(Value value) { return prim::dtypeOf(value) == DType::Int64; }

/// The function with which an op computes its elements, if it does more than move them.
std::optional<Fn> arithmeticOf(Operation* op) {
  if (prim::isContraction(op)) return Fn::Add;
  auto function = op->getAttrOfType<IntegerAttr>("function");
  return function ? std::optional(Fn(function.getInt())) : std::nullopt;
}

/// Whether each element of the result is one of an operand.
bool onlyPicks(Operation* op) {
  std::optional<Fn> fn = arithmeticOf(op);
  return fn ? fn == Fn::Select || fn == Fn::Max || fn == Fn::Min
            : prim::isView(op) ||
                  isa<prim::PadOp, prim::ConcatOp, prim::UpdateOp, prim::GatherOp, prim::ScatterOp>(
                      op);
}

/// Those that the result is made of, and not its positions.
OperandRange dataOperands(Operation* op) {
  return op->getOperands().take_front(isa<prim::GatherOp>(op)    ? 1
                                      : isa<prim::ScatterOp>(op) ? 2
                                                                 : op->getNumOperands());
}

class OverflowChecker {
 public:
  explicit OverflowChecker(MLIRContext* context) : builder_(context), emission_(builder_) {
    emission_.origin = kUnknownOrigin;
  }

  void visit(Operation* op) {
    builder_.setInsertionPoint(op);
    followMisfits(op);
    if (isa<prim::CheckOp>(op)) return;
    blame(op);
    followInfinities(op);
    if (op->getNumResults() != 1 || isa<prim::IfOp, prim::WhileOp>(op)) return;
    Value result = op->getResult(0);
    double bound = magnitudes_[result] = magnitudeAfter(op);
    builder_.setInsertionPointAfter(op);
    if (isInt64(result) && !(bound < kInt32Span) && !onlyPicks(op) && arithmeticOf(op))
      if (std::optional<Tensor> fits = whetherItFits(op)) demand(*fits);
  }

 private:
  /// The elements that come of a float which 32 bits cannot hold.
  struct Misfits {
    Tensor where;
    Operation* cast;
  };

  /// No element is further from 0. It spares most arithmetic on positions its check.
  double magnitudeOf(Value value) const {
    DType dtype = prim::dtypeOf(value);
    double most =
        isFloat(dtype) ? HUGE_VAL : std::min(double(highestInteger(dtype)) + 1, kInt32Span);
    auto known = magnitudes_.find(value);
    return known != magnitudes_.end() && known->second < most ? known->second : most;
  }

  double magnitudeAfter(Operation* op) const {
    auto elements = [](Value value) { return double(numel(prim::shapeOf(value)).example()); };
    if (std::optional<prim::Number> number = prim::splatOf(op->getResult(0)))
      return std::visit([](auto known) { return std::abs(double(known)); }, *number);
    if (isa<prim::IotaOp>(op)) return elements(op->getResult(0));
    auto composite = dyn_cast<prim::CompositeOp>(op);
    if (isa<prim::ArgsortOp>(op) ||
        (composite && (composite.getKind() == "argmax" || composite.getKind() == "argmin")))
      return elements(op->getOperand(0));
    double largest = 0;
    for (Value operand : dataOperands(op)) largest = std::max(largest, magnitudeOf(operand));
    if (onlyPicks(op)) return largest;
    std::optional<Fn> fn = arithmeticOf(op);
    if (isa<prim::ReduceOp, prim::ScanOp>(op) && fn == Fn::Add)
      return largest * elements(op->getOperand(0));
    if (!isa<prim::MapOp>(op)) return HUGE_VAL;
    double a = magnitudeOf(op->getOperands().front()), b = magnitudeOf(op->getOperands().back());
    switch (*fn) {
      case Fn::Add:
      case Fn::Sub: return a + b;
      case Fn::Mul: return a * b;
      case Fn::Rem: return b;
      case Fn::Div:
        return !isInt64(op->getResult(0))         ? HUGE_VAL
               : prim::splatOf(op->getOperand(1)) ? a / std::max(b, 1.0)
                                                  : a;
      case Fn::Shl: return a * std::exp2(b);
      case Fn::Cast:
      case Fn::Neg:
      case Fn::Abs:
      case Fn::Shr: return a;
      case Fn::Floor:
      case Fn::Ceil:
      case Fn::Round: return a + 1;
      default: return HUGE_VAL;
    }
  }

  std::optional<Tensor> whetherItFits(Operation* op) {
    Tensor result = fromValue(op->getResult(0)), a = fromValue(op->getOperands().front()),
           b = fromValue(op->getOperands().back());
    switch (*arithmeticOf(op)) {
      case Fn::Cast:
        if (!isFloat(a.dtype)) return {};
        a = a.to(widened(a.dtype));
        misfits_.try_emplace(op->getResult(0), ~((a >= -kInt32Span) & (a < kInt32Span)), op);
        return {};
      case Fn::Div: return (a != INT32_MIN) | (b != -1);
      case Fn::Shl: return ((result >> b) == a) & ((b < 32) | (a == 0));
      case Fn::Add:
      case Fn::Sub:
      case Fn::Mul:
      case Fn::Neg:
      case Fn::Abs:
        // A result that has wrapped around is 2^32 or more from a rough one.
        return abs(inFloat32(op) - result.to(DType::Float32)) < kInt32Span;
      default: return {};
    }
  }

  Tensor inFloat32(Operation* op) {
    auto operands = llvm::map_to_vector(dataOperands(op), [](Value operand) {
      return toValue(fromValue(operand).to(DType::Float32));
    });
    Operation* twin = builder_.clone(*op);
    twin->setOperands(0, operands.size(), operands);
    twin->getResult(0).setType(
        prim::tensorType(op->getContext(), prim::shapeOf(op->getResult(0)), DType::Float32));
    return fromValue(twin->getResult(0));
  }

  /// A misfit passes through element-wise ops, and is no fault if a `select` then discards it, as
  /// T5's does with the integer of `log(0)`.
  void followMisfits(Operation* op) {
    auto map = dyn_cast<prim::MapOp>(op);
    for (auto [place, operand] : llvm::enumerate(op->getOperands())) {
      auto found = misfits_.find(operand);
      if (found == misfits_.end()) continue;
      auto [where, cast] = found->second;
      blame(cast);
      if (!map) {
        demand(~where);
        misfits_.erase(found);
        continue;
      }
      if (map.getFunction() == Fn::Select && place > 0) {
        Tensor condition = fromValue(op->getOperand(0));
        where = where & (place == 1 ? condition : ~condition);
      }
      auto [entry, isNew] = misfits_.try_emplace(map, Misfits{where, cast});
      if (!isNew) entry->second.where = entry->second.where | where;
    }
  }

  /// An infinity may be picked, compared and sorted. For all else its true value would count.
  void followInfinities(Operation* op) {
    std::optional<prim::Number> number =
        isa<prim::ConstantOp>(op) ? prim::splatOf(op->getResult(0)) : std::nullopt;
    if (number && isInt64(op->getResult(0)) && isIntegerInfinity(std::get<int64_t>(*number)))
      mayBeInfinite_.insert(op->getResult(0));
    std::optional<Fn> fn = arithmeticOf(op);
    if ((fn && isComparison(*fn)) || isa<prim::ArgsortOp>(op)) return;
    for (Value operand : dataOperands(op)) {
      if (!mayBeInfinite_.contains(operand)) continue;
      if (onlyPicks(op))
        mayBeInfinite_.insert(op->getResult(0));
      else
        demand((fromValue(operand) > INT32_MIN + 1) & (fromValue(operand) < INT32_MAX));
    }
  }

  void blame(Operation* op) {
    emission_.location = op->getLoc();
    std::vector<std::string> names = namesIn(op->getLoc());
    emission_.opName =
        escapeBraces(shortLineOf(op->getLoc())) + (names.empty() ? "a result" : names[0]);
  }

  static void demand(const Tensor& fits) {
    checkAll(fits, 0, "an integer does not fit TOSA's 32 bits", false);
  }

  OpBuilder builder_;
  ops::Emission emission_;
  DenseMap<Value, double> magnitudes_;
  DenseSet<Value> mayBeInfinite_;
  DenseMap<Value, Misfits> misfits_;
};

}  // namespace

void checkForOverflow(func::FuncOp function) {
  std::vector<Operation*> all;
  function.getBody().walk([&](Operation* op) { all.push_back(op); });
  OverflowChecker checker(function.getContext());
  for (Operation* op : all) checker.visit(op);
}

}  // namespace lazuli::targets
