// Plans an exported function for any processor, to show the plan and not to run it.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include "backends/cpu/plan/planner.h"

namespace lazuli {

struct PlannedExport {
  cpu::PlannedFunction planned;
  Ints symbols;  ///< The values that it was planned with.
};

/// Uses up a module in the torch dialect. `cpu` is one of `kInstructionSetNames`. Weights count as
/// unchanging, and an argument that is updated may be overwritten.
PlannedExport planExport(mlir::ModuleOp module, std::string_view cpu);

/// `--plan`, which prints that.
std::unique_ptr<mlir::Pass> createPrintPlan();

}  // namespace lazuli
