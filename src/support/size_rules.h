// What a function with dynamic sizes demands of its arguments' shapes.
#pragma once

#include "support/shape.h"

namespace lazuli {

/// Guards of which one must hold. As text they are joined by ` or `.
struct Condition {
  static std::optional<Condition> parse(std::string_view text);
  /// A guard that divides by zero does not hold, and nor does one whose symbols have no value.
  bool holds(std::span<const int64_t> symbols) const;

  std::vector<Guard> alternatives;
};

struct SizeRules {
  /// Values for the symbols, none of which is known yet.
  Ints unknownSymbols() const { return Ints(symbolNames.size(), -1); }
  /// Takes the symbols among `sizes` from an argument's shape. Throws `Error` if one had another
  /// value.
  void bind(Ints& symbols, std::string_view argument, const Shape& sizes,
            std::span<const int64_t> shape) const;
  /// Throws `Error` unless all conditions hold.
  void check(std::span<const int64_t> symbols) const;
  /// Such as `x.shape[0] < 65, but x.shape[0] is 70`.
  std::string explain(const Condition& broken, std::span<const int64_t> symbols) const;

  std::vector<Condition> conditions;
  std::vector<std::string> symbolNames;
};

}  // namespace lazuli
