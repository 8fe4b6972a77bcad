// The sign, the exponent and the neighbours of a floating-point number.

#include <cmath>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor bitsOf(const Tensor& x) { return map(Fn::Bitcast, {x}, integerLike(x.dtype)); }

}  // namespace

LAZULI_POINTWISE("aten::signbit", (Tensor x)) { return (isFloat(x.dtype) ? bitsOf(x) : x) < 0; }

LAZULI_POINTWISE_FLOAT("aten::copysign.Tensor aten::copysign.Scalar", (Tensor x, Tensor model)) {
  return negatedIf(bitsOf(model) < 0, abs(x));
}

LAZULI_OP("aten::nextafter", (Tensor from, Tensor to)) {
  DType dtype = resultType({from, to});
  require(isFloat(dtype), "is not defined for {}", dtype);
  Tensor a = from.to(dtype), b = to.to(dtype), bits = bitsOf(a);
  Tensor next = where(a == 0, (bitsOf(b) & lowestInteger(bits.dtype)) | 1,
                      where((a < b) == (a > 0), bits + 1, bits - 1));
  return likeOperands(
      where(isNan(a), a, where(isNan(b) | (a == b), b, map(Fn::Bitcast, {next}, dtype))),
      {from, to});
}

LAZULI_FLOAT_OP("aten::frexp.Tensor", (Tensor x)) {
  bool isDouble = x.dtype == DType::Float64;
  int fractionBits = isDouble ? 52 : 23, half = isDouble ? 1022 : 126;
  int64_t field = int64_t(2 * half + 3) << fractionBits;
  // A denormal number is scaled up first.
  Tensor isTiny = (bitsOf(x) & field) == 0, bits = bitsOf(where(isTiny, x * 0x1p64, x));
  Tensor exponent = ((bits & field) >> fractionBits) - half - isTiny.to(bits.dtype) * 64;
  Tensor fraction = map(Fn::Bitcast, {(bits & ~field) | int64_t(half) << fractionBits}, x.dtype);
  Tensor isOrdinary = (x != 0) & (abs(x) < kInfinity);
  return {likeOperands(where(isOrdinary, fraction, x), {x}),
          likeOperands(where(isOrdinary, exponent, 0).to(DType::Int32), {x})};
}

LAZULI_OP("aten::ldexp.Tensor", (Tensor x, Tensor exponent)) {
  if (isFloat(exponent.dtype) || !isFloat(x.dtype))
    return call("aten::mul.Tensor", {x, call("aten::pow.Scalar", {Tensor(2.0), exponent})[0]});
  // In three steps, since the power alone may overflow.
  DType wide = widened(x.dtype);
  double most = wide == DType::Float64 ? 2200 : 300;
  Tensor whole = clamp(exponent.to(wide), -most, most), third = round(whole / 3),
         factor = pow(2, third);
  return likeOperands((x.to(wide) * pow(2, whole - 2 * third) * factor * factor).to(x.dtype),
                      {x, exponent});
}

LAZULI_POINTWISE("aten::isinf", (Tensor x)) {
  if (isComplex(x.dtype)) return isInfinite(realPart(x)) | isInfinite(imaginaryPart(x));
  return isFloat(x.dtype) ? isInfinite(x) : isNan(x);
}

LAZULI_OP("aten::nan_to_num",
          (Tensor x, optional<double> nan, optional<double> high, optional<double> low)) {
  if (!isFloat(x.dtype)) return likeOperands(x, {x});
  int exponent = x.dtype == DType::Float64 ? 1023 : x.dtype == DType::Float16 ? 15 : 127;
  double largest = std::ldexp(2 - std::ldexp(2.0, -mantissaBits(x.dtype)), exponent);
  Tensor y = where(x == kInfinity, high.value_or(largest),
                   where(x == -kInfinity, low.value_or(-largest), x));
  return likeOperands(where(isNan(x), nan.value_or(0), y), {x});
}

}  // namespace lazuli::ops
