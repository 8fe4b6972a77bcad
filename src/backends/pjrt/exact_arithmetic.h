// XLA simplifies arithmetic as if floats were real numbers: `x / 49` becomes `x * (1 / 49)`, which
// is below 1 for 49, `(x + c) - c` becomes `x`, and `log(exp(x))` loses its infinities.
#pragma once

#include <mlir/IR/Operation.h>

namespace lazuli::pjrt {

/// Puts a barrier into each such place in StableHLO. One on a constant hinders no fusion.
void keepArithmeticExact(mlir::Operation* root);

}  // namespace lazuli::pjrt
