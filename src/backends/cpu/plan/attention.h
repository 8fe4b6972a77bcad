// The composites `attention` and `attention_backward`, which the CPU has steps for.

#pragma once

#include "backends/cpu/plan/views.h"
#include "ir/prim.h"

namespace lazuli::cpu {

/// Whether it is one of them, in a form that their steps take.
bool isAttentionStep(prim::CompositeOp op);

/// Whether the step can read the composite's input at `use` through `view`.
bool attentionAccepts(mlir::OpOperand& use, const View& view);

/// `operands` has a view of each of its inputs, and `results` of each of its results.
runtime::Action attentionStep(prim::CompositeOp op, std::vector<View> operands,
                              std::vector<View> results);

/// Shared heads reach attention as a copy of `[..., heads, repeats, length, width]`, with the first
/// two joined. If `use` is such a key or value, this gives the broadcast that the copy would read.
mlir::Value repeatedHeads(mlir::OpOperand& use);

}  // namespace lazuli::cpu
