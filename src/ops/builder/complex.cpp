#include "ops/builder/complex.h"

#include "ops/builder/dims.h"
#include "ops/builder/trigonometry.h"

namespace lazuli::ops {
namespace {

struct Parts {
  explicit Parts(const Tensor& z) : re(realPart(z)), im(imaginaryPart(z)) {}
  Tensor re, im;
};

/// A zero factor wins over an infinite one, as on the real axis it must.
Tensor timesUnlessZero(const Tensor& factor, const Tensor& x) {
  return where(factor == 0, factor, factor * x);
}

Tensor convertComplex(const Tensor& x, DType dtype) {
  if (dtype == DType::Bool) return realPart(x).to(dtype) | imaginaryPart(x).to(dtype);
  require(isComplex(dtype) || !x.weak, "a complex number cannot be converted to {}", dtype);
  if (!isComplex(dtype)) return realPart(x).to(dtype);
  DType part = partType(dtype);
  return complexOf(realPart(x).to(part), imaginaryPart(x).to(part));
}

/// Smith's method, which divides by the larger part first so that no square overflows.
Tensor complexQuotient(const Parts& a, const Parts& b) {
  Tensor isWide = abs(b.re) >= abs(b.im), isZero = (b.re == 0) & (b.im == 0);
  Tensor large = where(isWide, b.re, b.im), small = where(isWide, b.im, b.re);
  Tensor ratio = where(isZero, 0, small / large), scale = 1 / (large + small * ratio);
  Tensor re = where(isWide, a.re + a.im * ratio, a.re * ratio + a.im),
         im = where(isWide, a.im - a.re * ratio, a.im * ratio - a.re);
  return complexOf(where(isZero, a.re / abs(b.re), re * scale),
                   where(isZero, a.im / abs(b.im), im * scale));
}

Tensor complexRoot(const Parts& z) {
  Tensor large = sqrt(0.5 * hypot(z.re, z.im) + 0.5 * abs(z.re));
  large = where(isInfinite(z.im), kInfinity, large);
  Tensor small = where(isInfinite(z.im), kInfinity, where(large == 0, 0, abs(z.im) / large * 0.5));
  return complexOf(where(z.re >= 0, large, small),
                   negatedIf(isNegative(z.im), where(z.re >= 0, small, large)));
}

Tensor complexExp(const Parts& z) {
  Tensor radius = exp(z.re), vanishes = z.re == -kInfinity;
  return complexOf(where(vanishes, 0, radius * cos(z.im)),
                   where(vanishes, 0, timesUnlessZero(sin(z.im), radius)));
}

Tensor complexLog(const Parts& z) {
  return complexOf(log(hypot(z.re, z.im)), arcTangent(z.im, z.re));
}

/// Kahan's form, which does not overflow.
Tensor complexTanh(const Parts& z) {
  Tensor slope = sin(z.im) / cos(z.im), secant = 1 + square(slope), t = tanh(z.re);
  Tensor below = 1 + square(t * slope);
  return complexOf(
      where(isInfinite(z.re), t, t * secant / below),
      where(isInfinite(z.re), 0, timesUnlessZero(slope, 1 / square(cosh(z.re)) / below)));
}

}  // namespace

Tensor realPart(const Tensor& x) {
  return isComplex(x.dtype) ? Tensor(x.shape, partType(x.dtype), x.value) : x;
}

Tensor imaginaryPart(const Tensor& x) {
  return isComplex(x.dtype) ? Tensor(x.shape, partType(x.dtype), x.imaginary)
                            : full(x.shape, 0, x.dtype);
}

Tensor conjugate(const Tensor& x) {
  return isComplex(x.dtype) ? complexOf(realPart(x), -imaginaryPart(x)) : x;
}

Tensor complexOf(const Tensor& real, const Tensor& imaginary) {
  require(real.dtype == imaginary.dtype && isFloat(real.dtype) && !isHalf(real.dtype),
          "cannot make complex numbers of {} and {}", real.dtype, imaginary.dtype);
  Shape shape = broadcastShapes(real.shape, imaginary.shape);
  Tensor result(shape, complexType(real.dtype), broadcast(real, shape).value);
  result.imaginary = broadcast(imaginary, shape).value;
  return result;
}

Tensor onUnitCircle(const Tensor& angle) { return complexOf(cos(angle), sin(angle)); }

Tensor toPairs(const Tensor& x) {
  return concat({unsqueeze(realPart(x), x.rank()), unsqueeze(imaginaryPart(x), x.rank())},
                x.rank());
}

Tensor fromPairs(const Tensor& pairs) {
  require(pairs.rank() > 0 && pairs.shape.back() == 2, "the shape {} does not end in 2",
          pairs.shape);
  int64_t last = pairs.rank() - 1;
  return complexOf(squeeze(narrow(pairs, last, 0, 1), {last}),
                   squeeze(narrow(pairs, last, 1, 1), {last}));
}

Tensor mapComplex(Fn fn, const Tensors& inputs, DType dtype) {
  if (fn == Fn::Cast) return convertComplex(inputs[0], dtype);
  const Tensor &x = inputs[fn == Fn::Select], &y = inputs.back();
  const Parts a(x), b(y);
  switch (fn) {
    case Fn::Select: return complexOf(where(inputs[0], a.re, b.re), where(inputs[0], a.im, b.im));
    case Fn::Neg: return complexOf(-a.re, -a.im);
    case Fn::Add: return complexOf(a.re + b.re, a.im + b.im);
    case Fn::Sub: return complexOf(a.re - b.re, a.im - b.im);
    case Fn::Mul: return bilinear(x, y, std::multiplies<Tensor>());
    case Fn::Div: return complexQuotient(a, b);
    case Fn::Eq: return (a.re == b.re) & (a.im == b.im);
    case Fn::Ne: return (a.re != b.re) | (a.im != b.im);
    case Fn::Abs: return hypot(a.re, a.im);
    case Fn::Sqrt: return complexRoot(a);
    case Fn::Exp: return complexExp(a);
    case Fn::Log: return complexLog(a);
    case Fn::Pow: return exp(y * log(x));
    case Fn::Tanh: return complexTanh(a);
    case Fn::Sin:
      return complexOf(timesUnlessZero(sin(a.re), cosh(a.im)),
                       timesUnlessZero(sinh(a.im), cos(a.re)));
    case Fn::Cos:
      return complexOf(cos(a.re) * cosh(a.im),
                       -where(a.im == 0, 0, timesUnlessZero(sin(a.re), sinh(a.im))));
    default: fail("{} is not defined for {}", describe(fn).spelling, x.dtype);
  }
}

Tensor bilinear(const Tensor& a, const Tensor& b,
                const std::function<Tensor(const Tensor&, const Tensor&)>& product) {
  if (!isComplex(a.dtype)) return complexOf(product(a, realPart(b)), product(a, imaginaryPart(b)));
  if (!isComplex(b.dtype)) return complexOf(product(realPart(a), b), product(imaginaryPart(a), b));
  const Parts x(a), y(b);
  return complexOf(product(x.re, y.re) - product(x.im, y.im),
                   product(x.re, y.im) + product(x.im, y.re));
}

}  // namespace lazuli::ops
