// Orthogonal polynomials, whose degree is a tensor too.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The polynomial of degree `k + 1`, from `x`, `k` and those of degrees `k` and `k - 1`.
using Recurrence = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Tensor&);

Tensor climb(const Tensor& x, const Tensor& degree, const Tensor& first, Recurrence next) {
  Shape shape = broadcastShapes(x.shape, degree.shape);
  Tensor n = degree.to(DType::Int64);
  Tensor value =
      loop({true, literal(Size(1), n.dtype), broadcast(first, shape), full(shape, 1, x.dtype)},
           [&](const Tensors& state) -> Tensors {
             const Tensor &k = state[1], &now = state[2], goesOn = (k < n) & ~isNan(now);
             return {anyOf(goesOn), k + 1,
                     where(goesOn, next(x, k.to(x.dtype), now, state[3]), now), now};
           })[2];
  return where(n > 0, value, (n == 0).to(x.dtype));
}

/// The kinds T, U, V and W are `wave((n + offset) * angle) / wave(offset * angle)` inside [-1, 1].
template <bool kIsSine, int kTwiceOffset, bool kIsShifted>
Results chebyshev(Tensor given, Tensor degree) {
  constexpr int kLongestClimb = 16;
  Tensor x = kIsShifted ? given + given - 1 : given, angle = call("aten::acos", {x})[0];
  auto wave = [&](const Tensor& n) {
    return unary(kIsSine ? Fn::Sin : Fn::Cos, (n + 0.5 * kTwiceOffset) * angle);
  };
  Tensor isClosed = (abs(x) < 1) & (degree > kLongestClimb);
  Tensor first = kTwiceOffset == 0 ? x : x + x + (kTwiceOffset == 2 ? 0 : kIsSine ? 1 : -1);
  return where(
      isClosed, wave(trunc(degree)) / wave(0),
      climb(x, where(isClosed, 0, degree), first,
            [](auto& x, auto&, auto& now, auto& before) { return (x + x) * now - before; }));
}

/// Eager gives NaN for a degree that would overflow.
template <int kFactor>
Results hermite(Tensor x, Tensor degree) {
  Tensor isTooHigh = trunc(degree) > (x.dtype == DType::Float64 ? 512 : 128);
  return where(isTooHigh, kNan,
               climb(x, where(isTooHigh, 0, degree), kFactor * x,
                     [](auto& x, auto& k, auto& now, auto& before) {
                       return kFactor * x * now - kFactor * k * before;
                     }));
}

Results laguerre(Tensor x, Tensor degree) {
  return climb(x, degree, 1 - x, [](auto& x, auto& k, auto& now, auto& before) {
    return ((k + k + (1 - x)) * now - k * before) / (k + 1);
  });
}

Results legendre(Tensor x, Tensor degree) {
  return climb(x, degree, x, [](auto& x, auto& k, auto& now, auto& before) {
    return ((k + k + 1) * x * now - k * before) / (k + 1);
  });
}

bool definePolynomial(const std::string& family, const char* kind,
                      Results (*body)(Tensor, Tensor)) {
  std::string name = std::format("aten::special_{}_polynomial_{}", family, kind);
  return define(std::format("{0} {0}.x_scalar {0}.n_scalar", name), Style::PointwiseFloat, body);
}

template <bool kIsShifted>
bool defineChebyshev(const std::string& family) {
  return definePolynomial(family, "t", chebyshev<false, 0, kIsShifted>) &&
         definePolynomial(family, "u", chebyshev<true, 2, kIsShifted>) &&
         definePolynomial(family, "v", chebyshev<false, 1, kIsShifted>) &&
         definePolynomial(family, "w", chebyshev<true, 1, kIsShifted>);
}

const bool polynomialsDefined =
    defineChebyshev<false>("chebyshev") && defineChebyshev<true>("shifted_chebyshev") &&
    definePolynomial("hermite", "h", hermite<2>) && definePolynomial("hermite", "he", hermite<1>) &&
    definePolynomial("laguerre", "l", laguerre) && definePolynomial("legendre", "p", legendre);

}  // namespace
}  // namespace lazuli::ops
