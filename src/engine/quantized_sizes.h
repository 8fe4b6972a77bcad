#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "engine/generalize.h"

namespace lazuli {

/// A quantized weight is packed only if its sizes are known. They become symbols when two layers or
/// models of different widths have one graph. This binds those to numbers again, and says whether
/// there were any. The function is in the prim dialect.
bool fixSizesOfQuantizedWeights(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                                Bindings& bindings);

}  // namespace lazuli
