// TOSA and StableHLO cannot fail a run. So their checks go to a second function, which takes the
// arguments of the first and gives a vector with an integer for each check. That is the lowest of
// its type if the check has passed, and otherwise the number at fault.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/module.h"
#include "support/error.h"

namespace lazuli::targets {

/// For a check that no op of a trace made.
inline constexpr int64_t kUnknownOrigin = INT32_MAX;

/// Takes the checks out of a function of primitives. Null if it has none.
mlir::func::FuncOp outlineChecks(mlir::func::FuncOp function);

/// Puts that function into an inner module, `@checks`: Arm's tools take only one at the top.
void encloseChecks(mlir::ModuleOp module);

/// What the elements of that vector mean.
class Checks {
 public:
  explicit Checks(const Module& module);

  size_t size() const { return errors_.size(); }
  /// Throws the error of the first that has failed.
  void raise(std::span<const int64_t> culprits) const;

 private:
  std::vector<CheckError> errors_;
  int64_t passed_;
};

/// Takes `@checks` out, as a module of its own. Null if there is none.
std::unique_ptr<Module> splitOffChecks(Module& module);

}  // namespace lazuli::targets
