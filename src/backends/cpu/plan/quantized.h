// The composite `quantized_contraction`, which the CPU has a step for.

#pragma once

#include "backends/cpu/plan/views.h"
#include "ir/prim.h"

namespace lazuli::cpu {

bool isQuantizedStep(mlir::Operation* op);
/// Whether the step packs this input: the weight, its zero points or its scales.
bool isQuantizedWeight(mlir::OpOperand& use);

/// `operands` has a view of each of its inputs.
runtime::QuantizedContraction quantizedStep(prim::CompositeOp op, const std::vector<View>& operands,
                                            const View& result);

}  // namespace lazuli::cpu
