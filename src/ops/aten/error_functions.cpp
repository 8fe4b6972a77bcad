// The error function, its relatives and their inverses.

#include <cmath>

#include "ops/builder/series.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// `exp(x * x) * erfc(x)`, where `x` is not negative.
Tensor scaledTail(const Tensor& x) {
  static const Series kTimesWidth(0, 1, [](Exact u) {
    Exact at = 3 / u - 3, total = 1;
    if (at < 50) return (at + 0.5L) * std::exp(at * at) * std::erfc(at);
    for (int n = 10; n > 0; --n) total = 1 - total * (2 * n - 1) / (2 * at * at);
    return (at + 0.5L) * total * std::numbers::inv_sqrtpi_v<Exact> / at;
  });
  return kTimesWidth(3 / (x + 3)) / (x + 0.5);
}

Tensor complement(const Tensor& x) {
  Tensor tail = exp(-x * x) * scaledTail(abs(x));
  return where(abs(x) < 0.5, 1 - erf(x), where(x < 0, 2 - tail, tail));
}

/// `erfinv(x) / x`, where `depth` is `-log(1 - x * x)`.
Exact inverseRatio(Exact depth) {
  Exact low = 0, high = 30;
  for (int round = 0; round < 80; ++round) {
    Exact y = (low + high) / 2, tail = std::erfc(y);
    Exact found = y < 1 ? -std::log1p(-std::erf(y) * std::erf(y)) : -std::log(tail * (2 - tail));
    (found < depth ? low : high) = y;
  }
  return low / std::erf(low);
}

Tensor inverseErf(const Tensor& x, const Tensor& depth) {
  static const Series kMiddle(0, 5, inverseRatio),
      kTail(1.6, 6.7, [](Exact u) { return inverseRatio(std::exp(u)) / std::exp(u / 2); });
  return x * where(depth < 5, kMiddle(depth),
                   where(depth == kInfinity, depth, kTail(log(depth)) * sqrt(depth)));
}

}  // namespace

LAZULI_POINTWISE_FLOAT("aten::erf", (Tensor x)) { return erf(x); }
LAZULI_POINTWISE_FLOAT("aten::erfc", (Tensor x)) { return complement(x); }

LAZULI_POINTWISE_FLOAT("aten::special_erfcx", (Tensor x)) {
  Tensor tail = scaledTail(abs(x));
  return where(x < 0, 2 * exp(x * x) - tail, tail);
}

LAZULI_POINTWISE_FLOAT("aten::special_log_ndtr", (Tensor x)) {
  Tensor t = x / std::numbers::sqrt2;
  return where(x < -1, log(scaledTail(-t) / 2) - t * t, log1p(-complement(t) / 2));
}

LAZULI_POINTWISE_FLOAT("aten::erfinv", (Tensor x)) {
  return inverseErf(x, -log((1 - x) * (1 + x)));
}

LAZULI_POINTWISE_FLOAT("aten::special_ndtri", (Tensor p)) {
  return std::numbers::sqrt2 * inverseErf(2 * p - 1, -log(4 * p * (1 - p)));
}

}  // namespace lazuli::ops
