#pragma once

#include <set>

#include "engine/graph.h"

namespace lazuli {

/// The values of a graph's variables for which one compiled form of it is right.
struct Specialization {
  Bindings bindings;
  std::vector<size_t> symbolPlaces;  ///< The variable that gives each symbol its value.
  std::set<Guard> guards;
  SizeScope::GuardOrigins guardOrigins;

  Ints symbolValues(const Variables& variables) const;
  /// The first variable that does not have the value to which it is bound.
  std::optional<size_t> firstMisfit(const Variables& variables) const;
  bool admits(const Variables& variables) const;
};

/// Remembers the variables with which one graph has had to be compiled, and frees those that
/// changed: a size becomes a symbol or a polynomial in other symbols, and a scalar an argument,
/// unless it has always equalled such a size.
///
/// After shapes `[2, 5], [10, 8]` and `[3, 7], [21, 8]` it offers `[s0, s1], [s0*s1, 8]`. If such
/// a guess is wrong, the next call is not admitted and becomes one more example.
class Generalizer {
 public:
  Specialization learn(const Variables& variables, bool allowSymbols);

 private:
  std::vector<Variables> examples_;
  std::vector<bool> changed_;
};

}  // namespace lazuli
