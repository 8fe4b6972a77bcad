#include "backends/cpu/codegen/scalar_code.h"
#include "support/approximations.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>

#include <array>
#include <numbers>

using namespace mlir;

namespace lazuli::cpu {

using Real = arith::CmpFPredicate;
using Whole = arith::CmpIPredicate;

Type ScalarCode::registerType(DType dtype) const {
  if (isFloat(dtype))
    return dtype == DType::Float64 ? builder_.getF64Type() : builder_.getF32Type();
  return builder_.getIntegerType(dtype == DType::Bool ? 1 : 8 * byteWidth(dtype));
}

Type ScalarCode::memoryType(DType dtype) const {
  return isFloat(dtype) && !isHalf(dtype) ? registerType(dtype)
                                          : builder_.getIntegerType(8 * byteWidth(dtype));
}

Type ScalarCode::shapedLike(Value model, Type element) {
  auto vector = dyn_cast<VectorType>(model.getType());
  return vector ? vector.clone(element) : element;
}

static Value splat(ImplicitLocOpBuilder& builder, Type type, TypedAttr value) {
  if (auto vector = dyn_cast<VectorType>(type)) value = DenseElementsAttr::get(vector, value);
  return builder.create<arith::ConstantOp>(value);
}

Value ScalarCode::integer(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  return splat(
      builder_, type,
      IntegerAttr::get(element, APInt(64, value, true).trunc(element.getIntOrFloatBitWidth())));
}

Value ScalarCode::real(Type type, double value) {
  return splat(builder_, type, FloatAttr::get(getElementTypeOrSelf(type), value));
}

Value ScalarCode::identity(Fn fn, DType dtype, Type type) {
  if (fn == Fn::Add || fn == Fn::Mul)
    return isFloat(dtype) ? real(type, fn == Fn::Mul) : integer(type, fn == Fn::Mul);
  if (isFloat(dtype)) return real(type, fn == Fn::Max ? -HUGE_VAL : HUGE_VAL);
  return integer(type, fn == Fn::Max ? lowestInteger(dtype) : highestInteger(dtype));
}

Value ScalarCode::fromMemory(Value value, DType dtype) {
  if (dtype == DType::Bool)
    return make<arith::CmpIOp>(Whole::ne, value, integer(value.getType(), 0));
  Type wide = shapedLike(value, builder_.getF32Type()),
       word = shapedLike(value, builder_.getI32Type());
  if (dtype == DType::Float16)
    return make<arith::ExtFOp>(
        wide, make<arith::BitcastOp>(shapedLike(value, builder_.getF16Type()), value));
  if (dtype != DType::BFloat16) return value;
  return make<arith::BitcastOp>(
      wide, make<arith::ShLIOp>(make<arith::ExtUIOp>(word, value), integer(word, 16)));
}

Value ScalarCode::toMemory(Value value, DType dtype) {
  Type stored = shapedLike(value, memoryType(dtype)),
       word = shapedLike(value, builder_.getI32Type());
  if (dtype == DType::Bool) return make<arith::ExtUIOp>(stored, value);
  if (dtype == DType::Float16)
    return make<arith::BitcastOp>(
        stored, make<arith::TruncFOp>(shapedLike(value, builder_.getF16Type()), value));
  if (dtype != DType::BFloat16) return value;
  // Round to nearest, ties to even.
  Value bits = make<arith::BitcastOp>(word, value), sixteen = integer(word, 16);
  Value odd = make<arith::AndIOp>(make<arith::ShRUIOp>(bits, sixteen), integer(word, 1));
  Value rounded = make<arith::ShRUIOp>(
      make<arith::AddIOp>(bits, make<arith::AddIOp>(odd, integer(word, 0x7fff))), sixteen);
  Value isNan = make<arith::CmpFOp>(Real::UNO, value, value);
  return make<arith::TruncIOp>(stored,
                               make<arith::SelectOp>(isNan, integer(word, 0x7fc0), rounded));
}

Value ScalarCode::apply(Fn fn, DType from, DType to, ValueRange inputs) {
  if (fn == Fn::Select) return make<arith::SelectOp>(inputs[0], inputs[1], inputs[2]);
  if (fn == Fn::Bitcast)
    return fromMemory(
        make<arith::BitcastOp>(shapedLike(inputs[0], memoryType(to)), toMemory(inputs[0], from)),
        to);
  Value result = fn == Fn::Cast  ? convert(inputs[0], from, to)
                 : isFloat(from) ? applyReal(fn, inputs)
                                 : applyInteger(fn, from, inputs);
  const bool isExact = fn == Fn::Max || fn == Fn::Min || fn == Fn::Neg || fn == Fn::Abs;
  return isHalf(to) && !isExact ? fromMemory(toMemory(result, to), to) : result;
}

Value ScalarCode::convert(Value value, DType from, DType to) {
  Type source = value.getType(), target = shapedLike(value, registerType(to));
  if (source == target) return value;
  if (to == DType::Bool)
    return isFloat(from) ? make<arith::CmpFOp>(Real::UNE, value, real(source, 0))
                         : make<arith::CmpIOp>(Whole::ne, value, integer(source, 0));
  if (isFloat(from) && isFloat(to))
    return to == DType::Float64 ? make<arith::ExtFOp>(target, value)
                                : make<arith::TruncFOp>(target, value);
  if (isFloat(to))
    return isUnsigned(from) ? make<arith::UIToFPOp>(target, value)
                            : make<arith::SIToFPOp>(target, value);
  if (isFloat(from)) {
    // Out of range, LLVM's result is poison, which could undo the clamping of an index.
    DType wide = to == DType::Int64 ? to : DType::Int32;
    return convert(
        make<LLVM::FreezeOp>(make<arith::FPToSIOp>(shapedLike(value, registerType(wide)), value)),
        wide, to);
  }
  if (byteWidth(to) < byteWidth(from)) return make<arith::TruncIOp>(target, value);
  return isUnsigned(from) ? make<arith::ExtUIOp>(target, value)
                          : make<arith::ExtSIOp>(target, value);
}

Value ScalarCode::applyInteger(Fn fn, DType dtype, ValueRange inputs) {
  Value a = inputs[0], b = inputs.back();
  Type type = a.getType();
  bool isSigned = !isUnsigned(dtype);
  auto number = [&](int64_t value) { return integer(type, value); };
  auto count = [&] { return make<arith::AndIOp>(b, number(8 * byteWidth(dtype) - 1)); };
  switch (fn) {
    case Fn::Neg: return make<arith::SubIOp>(number(0), a);
    case Fn::Abs: return isSigned ? make<math::AbsIOp>(a) : a;
    case Fn::Add:
      return dtype == DType::Bool ? make<arith::OrIOp>(a, b) : make<arith::AddIOp>(a, b);
    case Fn::Sub: return make<arith::SubIOp>(a, b);
    case Fn::Mul: return make<arith::MulIOp>(a, b);
    case Fn::Div:
    case Fn::Rem: {
      // The processor traps on a zero divisor, and on the lowest number over -1.
      Value traps = make<arith::CmpIOp>(Whole::eq, b, number(0));
      if (isSigned)
        traps = make<arith::OrIOp>(
            traps,
            make<arith::AndIOp>(make<arith::CmpIOp>(Whole::eq, b, number(-1)),
                                make<arith::CmpIOp>(Whole::eq, a, number(lowestInteger(dtype)))));
      b = make<arith::SelectOp>(traps, number(1), b);
      if (fn == Fn::Div) return isSigned ? make<arith::DivSIOp>(a, b) : make<arith::DivUIOp>(a, b);
      return isSigned ? make<arith::RemSIOp>(a, b) : make<arith::RemUIOp>(a, b);
    }
    case Fn::Max: return isSigned ? make<arith::MaxSIOp>(a, b) : make<arith::MaxUIOp>(a, b);
    case Fn::Min: return isSigned ? make<arith::MinSIOp>(a, b) : make<arith::MinUIOp>(a, b);
    case Fn::And: return make<arith::AndIOp>(a, b);
    case Fn::Or: return make<arith::OrIOp>(a, b);
    case Fn::Xor: return make<arith::XOrIOp>(a, b);
    case Fn::Shl: return make<arith::ShLIOp>(a, count());
    case Fn::Shr:
      return isSigned ? make<arith::ShRSIOp>(a, count()) : make<arith::ShRUIOp>(a, count());
    case Fn::Eq: return make<arith::CmpIOp>(Whole::eq, a, b);
    case Fn::Ne: return make<arith::CmpIOp>(Whole::ne, a, b);
    case Fn::Lt: return make<arith::CmpIOp>(isSigned ? Whole::slt : Whole::ult, a, b);
    case Fn::Le: return make<arith::CmpIOp>(isSigned ? Whole::sle : Whole::ule, a, b);
    case Fn::Threefry: return threefry(inputs);
    default: fail("{} is not defined for {}", describe(fn).spelling, dtype);
  }
}

Value ScalarCode::applyReal(Fn fn, ValueRange inputs) {
  Value a = inputs[0], b = inputs.back();
  switch (fn) {
    case Fn::Neg: return make<arith::NegFOp>(a);
    case Fn::Abs: return make<math::AbsFOp>(a);
    case Fn::Floor: return make<math::FloorOp>(a);
    case Fn::Ceil: return make<math::CeilOp>(a);
    case Fn::Round: return make<math::RoundEvenOp>(a);
    case Fn::Sqrt: return make<math::SqrtOp>(a);
    case Fn::Add: return make<arith::AddFOp>(a, b);
    case Fn::Sub: return make<arith::SubFOp>(a, b);
    case Fn::Mul: return make<arith::MulFOp>(a, b);
    case Fn::Div: return make<arith::DivFOp>(a, b);
    case Fn::Rem: return make<arith::RemFOp>(a, b);
    case Fn::Max:
    case Fn::Min: {
      // Cheaper than arith.maximumf, which also orders the two zeros.
      Value first = make<arith::CmpFOp>(fn == Fn::Max ? Real::UGE : Real::ULE, a, b);
      return make<arith::SelectOp>(make<arith::AndIOp>(first, make<arith::CmpFOp>(Real::ORD, b, b)),
                                   a, b);
    }
    case Fn::Eq: return make<arith::CmpFOp>(Real::OEQ, a, b);
    case Fn::Ne: return make<arith::CmpFOp>(Real::UNE, a, b);
    case Fn::Lt: return make<arith::CmpFOp>(Real::OLT, a, b);
    case Fn::Le: return make<arith::CmpFOp>(Real::OLE, a, b);
    default: break;
  }
  // What networks spend time in is a polynomial in float32. The rest is exact and one lane at a
  // time.
  if (getElementTypeOrSelf(a).isF64()) return callLibm(describe(fn).spelling, inputs);
  switch (fn) {
    case Fn::Exp: return make<math::ExpOp>(a);
    case Fn::Tanh: return make<math::TanhOp>(a);
    case Fn::Erf: return erf(a);
    case Fn::Log: return log(a);
    default: return callLibm(std::string(describe(fn).spelling) + "f", inputs);
  }
}

Value ScalarCode::callLibm(StringRef name, ValueRange inputs) {
  Type element = getElementTypeOrSelf(inputs[0]);
  auto module = builder_.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function)
    function =
        OpBuilder::atBlockBegin(module.getBody())
            .create<LLVM::LLVMFuncOp>(
                builder_.getLoc(), name,
                LLVM::LLVMFunctionType::get(element, SmallVector<Type>(inputs.size(), element)));
  auto type = dyn_cast<VectorType>(inputs[0].getType());
  if (!type) return builder_.create<LLVM::CallOp>(function, inputs).getResult();
  Value result = inputs[0];
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane) {
    auto scalars = llvm::map_to_vector(
        inputs, [&](Value input) { return make<vector::ExtractOp>(input, lane); });
    result = make<vector::InsertOp>(callLibm(name, scalars), result, lane);
  }
  return result;
}

Value ScalarCode::erf(Value x) {
  // MLIR's own piecewise polynomial takes twice as long.
  Type type = x.getType();
  Value squared = make<arith::MulFOp>(x, x);
  auto horner = [&](const auto& coefficients) {
    Value sum = real(type, coefficients[0]);
    for (double coefficient : llvm::drop_begin(coefficients))
      sum = make<math::FmaOp>(sum, squared, real(type, coefficient));
    return sum;
  };
  Value ratio = make<arith::DivFOp>(make<arith::MulFOp>(x, horner(kErfAbove)), horner(kErfBelow));
  Value saturated = make<arith::CmpFOp>(Real::OGT, squared, real(type, kErfLimit * kErfLimit));
  return make<arith::SelectOp>(saturated, make<math::CopySignOp>(real(type, 1), x), ratio);
}

Value ScalarCode::log(Value x) {
  // MLIR's polynomial is wrong on denormals, so they are scaled up first.
  Type type = x.getType();
  Value tiny = make<arith::CmpFOp>(Real::OLT, x, real(type, std::numeric_limits<float>::min()));
  Value result =
      make<math::LogOp>(make<arith::SelectOp>(tiny, make<arith::MulFOp>(x, real(type, 0x1p32)), x));
  return make<arith::SelectOp>(
      tiny, make<arith::SubFOp>(result, real(type, 32 * std::numbers::ln2)), result);
}

Value ScalarCode::threefry(ValueRange inputs) {
  struct Math {
    Value constant(int value) const { return code.integer(type, value); }
    Value add(Value a, Value b) const { return code.make<arith::AddIOp>(a, b); }
    Value exclusiveOr(Value a, Value b) const { return code.make<arith::XOrIOp>(a, b); }
    Value rotateLeft(Value a, int count) const {
      return code.make<LLVM::FshlOp>(a, a, constant(count));
    }
    ScalarCode& code;
    Type type;
  };
  return lazuli::threefry(Math{*this, inputs[0].getType()}, inputs[0], inputs[1], inputs[2],
                          inputs[3]);
}

}  // namespace lazuli::cpu
