#pragma once

#include "backends/cpu/plan/planner.h"

namespace lazuli::cpu {

/// For the whole function, or for a part of it that becomes a subplan.
runtime::Plan planFunction(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                           const PlanOptions& options, KernelList& kernels);

}  // namespace lazuli::cpu
