// What a `Size` is made of. Only the files that implement it include this.
#pragma once

#include <map>
#include <tuple>

#include "support/size.h"

namespace lazuli {

/// A symbol, or a function of two sizes that is no polynomial.
struct Factor {
  enum Kind : uint8_t { Symbol, Quotient, Maximum } kind;
  int symbol = -1;
  Size left, right;

  auto key() const { return std::tuple(symbol, kind, left.identity(), right.identity()); }
  bool operator<(const Factor& other) const { return key() < other.key(); }
};

using Factors = std::vector<Factor>;  // sorted
/// The empty product holds the constant.
using Coefficients = std::map<Factors, int64_t>;

/// Converts between a Size and its coefficients.
struct Polynomial {
  static Coefficients expand(Size size);
  static Size intern(Coefficients coefficients);
  static Size of(const Factor& factor) { return intern({{{factor}, 1}}); }

  template <typename Lookup>
  static int64_t evaluate(Size size, const Lookup& lookup);
};

}  // namespace lazuli
