#pragma once

#include "backends/cpu/build/covering_plans.h"
#include "ir/module.h"

namespace lazuli::cpu {

/// A function that has only what the planner takes, and `prim.bind`.
struct LoweredProgram {
  std::unique_ptr<Module> module;
  SizeSpace space;
  /// If it is for one set of sizes, these say which.
  std::vector<Guard> guards;
};

/// One for the example's sizes, if the function has dynamic ones, and then one for all sizes.
/// `source` is in the torch dialect, with its mutations returned.
std::vector<LoweredProgram> lowerPrograms(const Module& source, const PlanOptions& options);

}  // namespace lazuli::cpu
