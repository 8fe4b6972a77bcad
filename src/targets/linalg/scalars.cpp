#include "targets/linalg/scalars.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Arith/Utils/Utils.h>

#include <map>

using namespace mlir;

namespace lazuli::targets {
namespace {

struct Spellings {
  const char *real, *whole = nullptr, *unsignedWhole = whole;
};

const std::map<Fn, Spellings> kSpellings{
    {Fn::Bitcast, {"arith.bitcast", "arith.bitcast"}},
    {Fn::Neg, {"arith.negf"}},
    {Fn::Abs, {"math.absf", "math.absi"}},
    {Fn::Floor, {"math.floor"}},
    {Fn::Ceil, {"math.ceil"}},
    {Fn::Round, {"math.roundeven"}},
    {Fn::Sqrt, {"math.sqrt"}},
    {Fn::Exp, {"math.exp"}},
    {Fn::Expm1, {"math.expm1"}},
    {Fn::Log, {"math.log"}},
    {Fn::Log2, {"math.log2"}},
    {Fn::Log1p, {"math.log1p"}},
    {Fn::Sin, {"math.sin"}},
    {Fn::Cos, {"math.cos"}},
    {Fn::Tanh, {"math.tanh"}},
    {Fn::Erf, {"math.erf"}},
    {Fn::Add, {"arith.addf", "arith.addi"}},
    {Fn::Sub, {"arith.subf", "arith.subi"}},
    {Fn::Mul, {"arith.mulf", "arith.muli"}},
    {Fn::Div, {"arith.divf", "arith.divsi", "arith.divui"}},
    {Fn::Rem, {"arith.remf", "arith.remsi", "arith.remui"}},
    {Fn::Pow, {"math.powf"}},
    {Fn::Max, {"arith.maximumf", "arith.maxsi", "arith.maxui"}},
    {Fn::Min, {"arith.minimumf", "arith.minsi", "arith.minui"}},
    {Fn::And, {nullptr, "arith.andi"}},
    {Fn::Or, {nullptr, "arith.ori"}},
    {Fn::Xor, {nullptr, "arith.xori"}},
    {Fn::Shl, {nullptr, "arith.shli"}},
    {Fn::Shr, {nullptr, "arith.shrsi", "arith.shrui"}},
    {Fn::Select, {"arith.select", "arith.select"}},
};

Value compare(ImplicitLocOpBuilder& builder, Fn fn, DType dtype, Value a, Value b) {
  using Real = arith::CmpFPredicate;
  using Whole = arith::CmpIPredicate;
  size_t which = size_t(fn) - size_t(Fn::Eq);
  if (isFloat(dtype))
    return builder.create<arith::CmpFOp>(
        std::array{Real::OEQ, Real::UNE, Real::OLT, Real::OLE}[which], a, b);
  auto predicates = isUnsigned(dtype) ? std::array{Whole::eq, Whole::ne, Whole::ult, Whole::ule}
                                      : std::array{Whole::eq, Whole::ne, Whole::slt, Whole::sle};
  return builder.create<arith::CmpIOp>(predicates[which], a, b);
}

Value zeroLike(ImplicitLocOpBuilder& builder, Value x) {
  return builder.create<arith::ConstantOp>(builder.getZeroAttr(x.getType()));
}

Value convert(ImplicitLocOpBuilder& builder, Value x, DType from, Type to) {
  if (to.isInteger(1)) return compare(builder, Fn::Ne, from, x, zeroLike(builder, x));
  // Through 32 bits, as in eager. MLIR has no direct way between the two half precisions.
  if (isHalf(from)) x = builder.create<arith::ExtFOp>(builder.getF32Type(), x);
  if (isFloat(from) && to.isInteger() && to.getIntOrFloatBitWidth() < 32)
    x = builder.create<arith::FPToSIOp>(builder.getI32Type(), x);
  return convertScalarToDtype(builder, builder.getLoc(), x, to, isUnsigned(from));
}

}  // namespace

Value applyScalar(ImplicitLocOpBuilder& builder, Fn fn, DType from, Type to, ValueRange inputs) {
  if (isComparison(fn)) return compare(builder, fn, from, inputs[0], inputs[1]);
  if (fn == Fn::Cast) return convert(builder, inputs[0], from, to);
  if (fn == Fn::Abs && isUnsigned(from)) return inputs[0];
  if (fn == Fn::Neg && !isFloat(from))
    return builder.create<arith::SubIOp>(zeroLike(builder, inputs[0]), inputs[0]);
  const Spellings& names = kSpellings.at(fn == Fn::Add && from == DType::Bool ? Fn::Or : fn);
  OperationState state(builder.getLoc(),
                       isFloat(from)      ? names.real
                       : isUnsigned(from) ? names.unsignedWhole
                                          : names.whole,
                       inputs, to);
  return static_cast<OpBuilder&>(builder).create(state)->getResult(0);
}

}  // namespace lazuli::targets
