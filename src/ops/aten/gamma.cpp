// The gamma function's logarithm, its derivatives, and the incomplete gamma functions.

#include <array>
#include <cmath>

#include "ops/builder/series.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The Bernoulli numbers 2, 4, 6 and so on.
constexpr std::array kBernoulli{1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
/// A recurrence adds this to an argument, after which an asymptotic series is exact.
constexpr int kShift = 10;

Tensor angleFromWhole(const Tensor& x) { return kPi * (x - round(x)); }

Tensor logGamma(const Tensor& given) {
  static const Series kBesideZeros(0, std::log(8.0), [](Exact u) {
    Exact at = std::exp(u);
    return std::lgamma(at) / ((at - 1) * (at - 2));
  });
  static const Series kStirlingRest(
      0, 0.125, [](Exact u) { return std::lgamma(1 / u) + (1 / u - 0.5L) * (std::log(u) + 1); });
  Tensor a = abs(given), x = where(a < 1, a + 1, a);
  Tensor value = where(x < 8, (x - 1) * (x - 2) * kBesideZeros(log(x)),
                       (x - 0.5) * (log(x) - 1) + kStirlingRest(1 / x));
  value = where(a < 1, value - log(a), value);
  Tensor reflected = std::log(kPi) - log(abs(sin(angleFromWhole(a)))) - log(a) - value;
  return where(given < 0, where(isWhole(a), kInfinity, reflected), value);
}

Tensor digamma(const Tensor& given) {
  Tensor x = where(given < 0, 1 - given, given), far = x + kShift, series = 0, steps = 0;
  for (size_t k = kBernoulli.size(); k > 0; --k)
    series = (series + kBernoulli[k - 1] / double(2 * k)) / square(far);
  for (int k = kShift - 1; k >= 0; --k) steps = steps + 1 / (k ? x + k : x);
  Tensor value = log(far) - 0.5 / far - series - steps, angle = angleFromWhole(given);
  return where(given < 0, where(isWhole(given), kNan, value - kPi * cos(angle) / sin(angle)),
               value);
}

/// The sum of `(q + k) ** -s` over all `k`, for a positive `q`, by Euler and Maclaurin's formula.
Tensor zetaOfPositive(const Tensor& s, const Tensor& q) {
  int64_t last = q.rank();
  Tensor head =
      sum(pow(unsqueeze(q, last) + iota(kShift).to(q.dtype), -unsqueeze(s, last)), {last});
  Tensor far = q + kShift, first = pow(far, -s), term = s / (2 * far), rest = far / (s - 1) + 0.5;
  for (int n = 2; double bernoulli : kBernoulli) {
    rest = rest + term * bernoulli;
    term = term * (s + (n - 1)) * (s + n) / (square(far) * ((n + 1) * (n + 2)));
    n += 2;
  }
  return squeeze(head, {last}) + where(first == 0, 0, first * rest);
}

/// In float64, since the terms for a negative `q` cancel.
Tensor zeta(const Tensor& power, const Tensor& start) {
  Shape shape = broadcastShapes(power.shape, start.shape);
  Tensor s = broadcast(power.to(DType::Float64), shape), q = broadcast(start.to(s.dtype), shape);
  Tensor part = where(q > 0, q, q - floor(q)), value = zetaOfPositive(s, part);
  Tensor negatives = negatedIf(s % 2 == 1, zetaOfPositive(s, 1 - part) - zetaOfPositive(s, 1 - q));
  value = where(q <= 0, where(isWhole(q), kInfinity, where(isWhole(s), value + negatives, kNan)),
                value);
  Tensor isUndefined = (s < 1) | (q == kInfinity) | ((s == kInfinity) & (q > 1));
  return where(s == 1, kInfinity, where(isUndefined, kNan, value)).to(start.dtype);
}

/// By more than a few units in the last place, also where a target computes in float32.
Tensor differs(const Tensor& a, const Tensor& b) { return abs(b + (a - b) / 16 - b) > 0; }

/// The lower or the upper share. The smaller is computed, by a series or a continued fraction.
Tensor incompleteGamma(const Tensor& shape, const Tensor& limit, bool isLower) {
  require(isFloat(shape.dtype), "is not defined for {}", shape.dtype);
  constexpr double kNearlyNormal = 1e7;
  Shape all = broadcastShapes(shape.shape, limit.shape);
  Tensor a = broadcast(shape.to(DType::Float64), all), x = broadcast(limit.to(a.dtype), all);
  Tensor usesSeries = x < a + 1, ones = full(all, 1, a.dtype);
  Tensor iterates = (a > 0) & (a < kNearlyNormal) & (x > 0) & (x < kInfinity);
  Tensor mostSteps = 200 + 20 * sqrt(a);
  // `step` is the series' term, or the ratio of denominators in Lentz's method.
  Tensor begin = where(usesSeries, 1 / a, 1 / (x + 1 - a));
  Tensor total = loop({true, literal(1.0, a.dtype), begin, begin, ones * kInfinity},
                      [&](const Tensors& state) -> Tensors {
                        const Tensor &n = state[1], &sofar = state[2], &step = state[3];
                        Tensor term = step * x / (a + n), above = n * (a - n),
                               below = x + 1 - a + 2 * n;
                        Tensor down = 1 / (below + above * step), up = below + above / state[4];
                        Tensor next = where(usesSeries, sofar + term, sofar * up * down);
                        return {anyOf(iterates & (n < mostSteps) & differs(next, sofar)), n + 1,
                                next, where(usesSeries, term, down), up};
                      })[2];
  Tensor share = total * exp(a * log(x) - x - logGamma(a));
  share = where(usesSeries == isLower, share, 1 - share);
  // Wilson and Hilferty's cube root.
  Tensor deviations = (pow(x / a, 1. / 3) - 1 + 1 / (9 * a)) * sqrt(4.5 * a);
  share = where(a < kNearlyNormal, share,
                0.5 * call("aten::erfc", {isLower ? -deviations : deviations})[0]);
  share = where((a == 0) | isInfinite(x), ones * isLower,
                where((x == 0) | isInfinite(a), ones * !isLower, share));
  Tensor isUndefined = (a < 0) | (x < 0) | ((a == 0) & ~(x > 0)) | (isInfinite(a) & isInfinite(x));
  return where(isUndefined, kNan, share).to(shape.dtype);
}

}  // namespace

LAZULI_POINTWISE_FLOAT("aten::lgamma", (Tensor x)) { return logGamma(x); }
LAZULI_POINTWISE_FLOAT("aten::digamma", (Tensor x)) { return digamma(x); }

LAZULI_POINTWISE_FLOAT("aten::polygamma", (int64_t order, Tensor x)) {
  require(order >= 0, "the order cannot be {}", order);
  if (order == 0) return digamma(x);
  Tensor sum = zeta(order + 1, (order == 1 ? where(x < 0.5, 1 - x, x) : x).to(DType::Float64));
  // As in eager, the rounding of pi keeps the poles of the first order finite.
  if (order == 1) return where(x < 0.5, square(kPi / sin(kPi * x)) - sum, sum);
  return sum * ((order % 2 ? 1 : -1) * std::tgamma(double(order + 1)));
}

LAZULI_POINTWISE_FLOAT("aten::mvlgamma", (Tensor x, int64_t count)) {
  require(count >= 1, "needs at least one dimension");
  Tensor terms = logGamma(unsqueeze(x, x.rank()) - iota(count).to(x.dtype) / 2);
  return reshape(sum(terms, {x.rank()}), x.shape) + double(count * (count - 1)) * std::log(kPi) / 4;
}

LAZULI_POINTWISE_FLOAT(
    "aten::special_zeta aten::special_zeta.self_scalar aten::special_zeta.other_scalar",
    (Tensor s, Tensor q)) {
  return zeta(s, q);
}

LAZULI_POINTWISE("aten::igamma", (Tensor a, Tensor x)) { return incompleteGamma(a, x, true); }
LAZULI_POINTWISE("aten::igammac", (Tensor a, Tensor x)) { return incompleteGamma(a, x, false); }

}  // namespace lazuli::ops
