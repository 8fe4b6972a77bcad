#include "targets/tosa/arithmetic.h"

#include <mlir/Dialect/Tosa/IR/TosaOps.h>
#include <mlir/IR/Matchers.h>

#include <cmath>

using namespace mlir;

namespace lazuli::targets {
namespace {

const std::map<Fn, const char*> kOnNumbers{{Fn::Neg, "negate"},
                                           {Fn::Abs, "abs"},
                                           {Fn::Floor, "floor"},
                                           {Fn::Ceil, "ceil"},
                                           {Fn::Exp, "exp"},
                                           {Fn::Log, "log"},
                                           {Fn::Sin, "sin"},
                                           {Fn::Cos, "cos"},
                                           {Fn::Tanh, "tanh"},
                                           {Fn::Erf, "erf"},
                                           {Fn::Add, "add"},
                                           {Fn::Sub, "sub"},
                                           {Fn::Mul, "mul"},
                                           {Fn::Div, "intdiv"},
                                           {Fn::Pow, "pow"},
                                           {Fn::Max, "maximum"},
                                           {Fn::Min, "minimum"},
                                           {Fn::And, "bitwise_and"},
                                           {Fn::Or, "bitwise_or"},
                                           {Fn::Xor, "bitwise_xor"},
                                           {Fn::Shl, "logical_left_shift"},
                                           {Fn::Shr, "arithmetic_right_shift"}};

const std::map<Fn, const char*> kOnBools{{Fn::Add, "logical_or"},  {Fn::Max, "logical_or"},
                                         {Fn::Or, "logical_or"},   {Fn::Mul, "logical_and"},
                                         {Fn::Min, "logical_and"}, {Fn::And, "logical_and"},
                                         {Fn::Xor, "logical_xor"}};

bool comesFrom(Value value, StringRef op) {
  return value.getDefiningOp() && value.getDefiningOp()->getName().getStringRef() == op;
}

}  // namespace

TosaBuilder::Item TosaArithmetic::wrap(const Item& x, DType dtype) {
  if (category(dtype) != 1 || byteWidth(dtype) >= 4) return x;
  if (dtype == DType::UInt8) return elementwise("bitwise_and", {x, numberLike(x, int64_t(255))});
  return cast(cast(x, builder_.getIntegerType(8 * byteWidth(dtype))), builder_.getI32Type());
}

TosaBuilder::Item TosaArithmetic::asInteger(const Item& flags) {
  // MLIR folds the cast of a constant `true` to -1.
  Item whole = cast(flags, builder_.getI32Type());
  return elementwise("bitwise_and", {whole, numberLike(whole, int64_t(1))});
}

TosaBuilder::Item TosaArithmetic::compare(Fn fn, Item a, Item b) {
  Type flag = builder_.getI1Type();
  if (elementOf(a) == flag) a = asInteger(a), b = asInteger(b);
  if (fn == Fn::Lt || fn == Fn::Le)
    return elementwise(fn == Fn::Lt ? "greater" : "greater_equal", {b, a}, flag);
  Item equal = elementwise("equal", {a, b}, flag);
  return fn == Fn::Eq ? equal : elementwise("logical_not", equal);
}

/// The maximum or minimum with a known number. Two in a row are one op.
std::optional<TosaBuilder::Item> TosaArithmetic::clamp(Fn fn, const Item& x, const Item& bound) {
  APFloat limit(0.0);
  if (!matchPattern(bound.value, m_ConstantFloat(&limit)) || limit.isNaN() ||
      ShapedType::getNumElements(bound.shape) > 1)
    return {};
  APFloat low = APFloat::getInf(limit.getSemantics(), true), high = -low;
  Item input = x;
  if (auto earlier = x.value.getDefiningOp<tosa::ClampOp>()) {
    input.value = earlier.getInput();
    low = llvm::cast<FloatAttr>(earlier.getMinVal()).getValue();
    high = llvm::cast<FloatAttr>(earlier.getMaxVal()).getValue();
  }
  auto bounded = [&](const APFloat& end) {
    return FloatAttr::get(elementOf(x),
                          fn == Fn::Max ? llvm::maximum(end, limit) : llvm::minimum(end, limit));
  };
  auto type = llvm::cast<ShapedType>(input.value.getType());
  return Item{emit("clamp", input.value, type.getShape().vec(), elementOf(x),
                   {{"min_val", bounded(low)}, {"max_val", bounded(high)}})
                  .value,
              x.shape};
}

TosaBuilder::Item TosaArithmetic::convert(const Item& x, DType from, DType to) {
  if (to == DType::Bool) return compare(Fn::Ne, x, numberLike(x, int64_t(0)));
  Item source = from == DType::Bool ? asInteger(x) : x;
  // TOSA leaves the integer of NaN open. Eager's is the low bits of the lowest int32.
  if (isFloat(from) && !isFloat(to) && to != DType::Int64)
    source = elementwise(
        "select", {compare(Fn::Eq, x, x), x, numberLike(x, to == DType::Int32 ? -HUGE_VAL : 0.0)});
  return wrap(cast(source, typeOf({}, to).getElementType()), to);
}

TosaBuilder::Item TosaArithmetic::apply(Fn fn, DType from, DType to, ArrayRef<Item> inputs) {
  const Item &a = inputs[0], &b = inputs.back();
  if (fn == Fn::Select) return elementwise("select", inputs);
  if (fn == Fn::Cast) return convert(a, from, to);
  if (isComparison(fn)) return compare(fn, a, b);
  if (std::optional<Item> bounded =
          isFloat(from) && (fn == Fn::Max || fn == Fn::Min) ? clamp(fn, a, b) : std::nullopt)
    return *bounded;
  if (fn == Fn::Sqrt) return elementwise("reciprocal", elementwise("rsqrt", a));
  if (fn == Fn::Div && isFloat(from))
    return elementwise("mul", {a, comesFrom(b.value, "tosa.reciprocal")
                                      ? Item{b.value.getDefiningOp()->getOperand(0), b.shape}
                                      : elementwise("reciprocal", b)});
  // MLIR would take these for each other's inverse, which they are not where the first overflows or
  // is undefined. The maximum changes no number.
  if ((fn == Fn::Log && comesFrom(a.value, "tosa.exp")) ||
      (fn == Fn::Exp && comesFrom(a.value, "tosa.log")))
    return elementwise(kOnNumbers.at(fn), elementwise("maximum", {a, numberLike(a, -HUGE_VAL)}));
  const auto& names = from == DType::Bool ? kOnBools : kOnNumbers;
  require(names.contains(fn), "TOSA has no {} of {}", lazuli::describe(fn).spelling, from);
  if (from != DType::Int64 || (fn != Fn::Shl && fn != Fn::Shr))
    return wrap(elementwise(names.at(fn), inputs), to);
  // A count may be up to 63.
  Item most = numberLike(b, int64_t(31)),
       moved = elementwise(names.at(fn), {a, elementwise("minimum", {b, most})});
  return fn == Fn::Shr
             ? moved
             : elementwise("select", {compare(Fn::Le, b, most), moved, numberLike(b, int64_t(0))});
}

}  // namespace lazuli::targets
