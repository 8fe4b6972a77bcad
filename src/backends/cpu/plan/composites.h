// The composites that the CPU has a step for. Any other is inlined.

#pragma once

#include "backends/cpu/plan/views.h"
#include "ir/prim.h"

namespace lazuli::cpu {

bool hasStep(prim::CompositeOp op);

/// Whether the step can read the composite's input at `use` through `view`.
bool compositeAccepts(mlir::OpOperand& use, const View& view);

/// `operands` has a view of each of its inputs, and `results` of each of its results. For all but
/// attention, the results must be contiguous.
runtime::Action compositeStep(prim::CompositeOp op, const std::vector<View>& operands,
                              const std::vector<View>& results);

}  // namespace lazuli::cpu
