#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "ir/prim.h"

namespace lazuli::prim {

/// A value of rank 0 that Python's arithmetic makes of sizes alone, such as `int(height * 0.3)`.
/// It is empty for one that needs data. `known` has the values of arguments that count as sizes.
std::optional<double> evaluateOnSizes(mlir::Value value, llvm::function_ref<int64_t(Size)> valueOf,
                                      std::span<const std::pair<mlir::Value, int64_t>> known = {});

}  // namespace lazuli::prim
