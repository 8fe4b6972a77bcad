#pragma once

#include <functional>

#include "ops/builder/arithmetic.h"

namespace lazuli::ops {

/// A smooth function on an interval, as a sum of Chebyshev polynomials. The coefficients come from
/// the function itself, so there are no tables, and each dtype takes as many as its precision
/// needs.
///
///     static const Series kRatio(0, 1, [](Exact u) { return std::atan(std::sqrt(u)) /
///     std::sqrt(u); }); Tensor angle = x * kRatio(x * x);
class Series {
 public:
  using Exact = long double;

  /// `function` is not called at the ends of the interval.
  Series(double low, double high, const std::function<Exact(Exact)>& function);
  /// Means nothing outside the interval.
  Tensor operator()(const Tensor& x) const;

 private:
  double low_, high_;
  std::vector<double> coefficients_;
};

using Exact = Series::Exact;

}  // namespace lazuli::ops
