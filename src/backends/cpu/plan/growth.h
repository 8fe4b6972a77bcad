// `cache = cat([cache, row])`, which costs only the row if the cache is a `runtime::GrowingBlock`.

#pragma once

#include "ir/prim.h"
#include "runtime/core/plan.h"

namespace lazuli::cpu {

/// Where the function returns `op`, if that adds a little to an argument whose length has been seen
/// to change, and nothing else reads the argument. Otherwise null.
mlir::OpOperand* returnOfGrowingCache(prim::ConcatOp op);

/// The dimensions of its result, from the outermost in memory.
Ints growingOrder(prim::ConcatOp op);
runtime::Growth growthOf(prim::ConcatOp op);

}  // namespace lazuli::cpu
