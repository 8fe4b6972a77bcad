#include "ops/builder/arithmetic.h"

#include <array>

#include "ops/builder/composite.h"

namespace lazuli::ops {

DType resultType(const Tensors& operands) {
  // Tensors with dimensions, then those of rank 0, then numbers: a later class counts only if its
  // category is higher.
  std::array<std::optional<DType>, 3> classes;
  for (const Tensor& operand : operands) {
    DType dtype = !operand.weak || !isInexact(operand.dtype) ? operand.dtype
                  : isFloat(operand.dtype)                   ? DType::Float32
                                                             : DType::Complex64;
    std::optional<DType>& sofar = classes[operand.weak ? 2 : operand.rank() == 0];
    sofar = promoteTypes(sofar.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (std::optional<DType> dtype : classes) {
    if (!dtype || (result && category(*dtype) <= category(*result))) continue;
    require(result != DType::Float16, "the dtype complex32 is not supported");
    result = result && isFloat(*result) ? complexType(*result) : dtype;
  }
  return result.value();
}

Tensor unary(Fn fn, const Tensor& x) {
  require(describe(fn).needsFloat ? isInexact(x.dtype) : x.dtype != DType::Bool,
          "{} is not defined for {}", describe(fn).spelling, x.dtype);
  Tensor result = map(fn, {x}, x.dtype);
  result.weak = x.weak;
  return result;
}

Tensor binary(Fn fn, const Tensor& a, const Tensor& b) {
  // Two numbers give a number, at Python's precision.
  bool weak = a.weak && b.weak;
  DType dtype = weak ? promoteTypes(a.dtype, b.dtype) : resultType({a, b});
  bool needsNumbers =
      fn == Fn::Sub || fn == Fn::Div || fn == Fn::Rem || fn == Fn::Shl || fn == Fn::Shr;
  require(isInexact(dtype) ? !isBitwise(fn)
                           : !describe(fn).needsFloat && !(needsNumbers && dtype == DType::Bool),
          "{} is not defined for {}", describe(fn).spelling, dtype);
  Tensor result = map(fn, {a.to(dtype), b.to(dtype)}, isComparison(fn) ? DType::Bool : dtype);
  result.weak = weak;
  return result;
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require(condition.dtype == DType::Bool, "a condition must be bool, not {}", condition.dtype);
  DType dtype = resultType({a, b});
  return map(Fn::Select, {condition, a.to(dtype), b.to(dtype)}, dtype);
}

Tensor sigmoid(Tensor x) {
  return composite("sigmoid", {{"input", x}}, {}, [&] { return Tensors{1 / (1 + exp(-x))}; })[0];
}

Tensor identityOf(Fn fn, DType dtype) {
  if (fn == Fn::Add || fn == Fn::Mul) return literal(fn == Fn::Mul, dtype);
  if (isFloat(dtype)) return literal(fn == Fn::Max ? -kInfinity : kInfinity, dtype);
  return literal(Size(fn == Fn::Max ? lowestInteger(dtype) : highestInteger(dtype)), dtype);
}

void checkAll(const Tensor& ok, const Tensor& values, const std::string& message, bool aboutIndex) {
  int64_t passed = lowestInteger(DType::Int64);
  Tensor culprits = where(ok, passed, maximum(values.to(DType::Int64), passed + 1));
  check(reshape(reduce(Fn::Max, culprits, range(0, culprits.rank())), {}), message, aboutIndex);
}

}  // namespace lazuli::ops
