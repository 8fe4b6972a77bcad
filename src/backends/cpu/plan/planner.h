#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "backends/backend.h"
#include "backends/cpu/plan/kernel_list.h"
#include "runtime/core/plan.h"

namespace mlir {
class OpPassManager;
}

namespace lazuli::cpu {

struct PlanOptions {
  runtime::InstructionSet isa;
  /// Otherwise every op is a step of its own, matmuls and convolutions are plain loops, and nothing
  /// is kept between runs or done in place.
  bool optimize;
  bool allowsWinograd;
};

struct PlannedFunction {
  runtime::Plan plan;
  std::vector<LoopNest> kernels;
};

std::string toString(const PlannedFunction& planned);

/// The passes that leave only what `plan` takes.
void addPassesBeforePlanning(mlir::OpPassManager& pipeline, const PlanOptions& options);

/// Uses up a function of primitives. The guards are those of the current `SizeScope`.
PlannedFunction plan(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                     const PlanOptions& options);

}  // namespace lazuli::cpu
