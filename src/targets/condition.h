#pragma once

#include <vector>

#include "support/size.h"

namespace lazuli::targets {

/// Guards of which one must hold. As text they are joined by ` or `.
struct Condition {
  static std::optional<Condition> parse(std::string_view text);
  /// A guard that divides by zero does not hold, and nor does one whose symbols have no value.
  bool holds(std::span<const int64_t> symbols) const;

  std::vector<Guard> alternatives;
};

}  // namespace lazuli::targets
