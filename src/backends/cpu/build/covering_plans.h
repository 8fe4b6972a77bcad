#pragma once

#include "backends/cpu/plan/planner.h"
#include "support/size_rules.h"

namespace lazuli::cpu {

/// The values that a program's symbols can have.
struct SizeSpace {
  Ints examples;
  std::vector<Size::Range> ranges;
  std::vector<Condition> conditions;
};

/// The planner and its passes ask whether sizes are equal only to find a shortcut, so what they
/// make for sizes that differ serves equal ones too.
bool restrictsPlan(const Guard& guard);

/// A file cannot compile again when a guard fails. So this plans for the examples, then looks for
/// sizes that no plan takes yet, and plans for those too.
std::vector<PlannedFunction> planForAllSizes(mlir::func::FuncOp function,
                                             std::span<const ArgumentRole> roles,
                                             const PlanOptions& options, const SizeSpace& space);

}  // namespace lazuli::cpu
