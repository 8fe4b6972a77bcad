#pragma once

#include <string_view>

namespace lazuli {

/// Throws `Error` for IR text that is beyond `support/limits.h`. It runs before MLIR's parser,
/// which recurses without a bound, and whose messages spell aliases out.
void requireWithinLimits(std::string_view text);

}  // namespace lazuli
