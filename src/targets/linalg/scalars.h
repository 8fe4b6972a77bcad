#pragma once

#include <mlir/IR/ImplicitLocOpBuilder.h>

#include "support/dtype.h"
#include "support/function.h"

namespace lazuli::targets {

/// `fn` in the arith and math dialects. `from` is the dtype of the last input.
mlir::Value applyScalar(mlir::ImplicitLocOpBuilder& builder, Fn fn, DType from, mlir::Type to,
                        mlir::ValueRange inputs);

}  // namespace lazuli::targets
