// Bounds on a size. A quotient by a number is taken as a fraction less a remainder, so that its
// symbols can cancel: `4*((s0+3)/4) - s0` lies between 0 and 3.

#include <algorithm>
#include <cmath>

#include "support/polynomial.h"

namespace lazuli {
namespace {

using Range = Size::Range;

Range times(Range a, Range b) {
  auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {std::max(low, Range().low), std::min(high, Range().high)};
}

Range rangeOf(const Factor& factor, std::span<const Range> symbols) {
  if (factor.kind == Factor::Symbol)
    return factor.symbol < std::ssize(symbols) ? symbols[factor.symbol] : Range();
  Range left = factor.left.range(symbols), right = factor.right.range(symbols);
  if (factor.kind == Factor::Maximum)
    return {std::max(left.low, right.low), std::max(left.high, right.high)};
  if (right.low < 0) return {};
  Range quotient = times(left, {1 / std::max(right.high, 1.0), 1 / std::max(right.low, 1.0)});
  return {std::floor(quotient.low), std::ceil(quotient.high)};
}

struct LinearForm {
  void add(Size size, double weight) {
    for (const auto& [factors, coefficient] : Polynomial::expand(size)) {
      double scaled = weight * double(coefficient);
      bool isFraction = factors.size() == 1 && factors[0].kind == Factor::Quotient &&
                        factors[0].right.isConstant() && factors[0].right > 0;
      if (!isFraction) {
        terms[factors] += scaled;
        continue;
      }
      auto divisor = double(factors[0].right.example());
      add(factors[0].left, scaled / divisor);
      (scaled > 0 ? remainders.low : remainders.high) -= scaled * (divisor - 1) / divisor;
    }
  }

  std::map<Factors, double> terms;
  Range remainders{0, 0};
};

}  // namespace

Range Size::range(std::span<const Range> symbols) const {
  constexpr double kRounding = 1e-9;
  LinearForm form;
  form.add(*this, 1);
  Range total = form.remainders;
  for (const auto& [factors, coefficient] : form.terms) {
    Range term{coefficient, coefficient};
    for (const Factor& factor : factors) term = times(term, rangeOf(factor, symbols));
    total = {total.low + term.low, total.high + term.high};
  }
  return {std::ceil(total.low - kRounding), std::floor(total.high + kRounding)};
}

}  // namespace lazuli
