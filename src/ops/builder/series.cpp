#include "ops/builder/series.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace lazuli::ops {

Series::Series(double low, double high, const std::function<Exact(Exact)>& function)
    : low_(low), high_(high) {
  constexpr int kNodes = 48;
  std::vector<Exact> sums(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    Exact angle = std::numbers::pi_v<Exact> * (node + 0.5L) / kNodes;
    Exact value = function(low + (Exact(high) - low) * (1 + std::cos(angle)) / 2);
    for (int k = 0; k < kNodes; ++k) sums[k] += value * std::cos(k * angle) * (k ? 2 : 1) / kNodes;
  }
  coefficients_.assign(sums.begin(), sums.end());
}

Tensor Series::operator()(const Tensor& x) const {
  double largest =
      std::abs(std::ranges::max(coefficients_, {}, [](double c) { return std::abs(c); }));
  double negligible = std::ldexp(largest, x.dtype == DType::Float64 ? -55 : -27);
  size_t last = coefficients_.size() - 1;
  while (last > 1 && std::abs(coefficients_[last]) < negligible) --last;
  // Clenshaw's recurrence.
  Tensor twice = x * (4 / (high_ - low_)) - 2 * (high_ + low_) / (high_ - low_);
  Tensor next = coefficients_[last], after = 0;
  for (size_t k = last - 1; k > 0; --k)
    after = std::exchange(next, twice * next + (coefficients_[k] - after));
  return 0.5 * twice * next + (coefficients_[0] - after);
}

}  // namespace lazuli::ops
