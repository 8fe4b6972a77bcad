// Passes from prim to prim. Each has a file and a test of its own name.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ops/builder/tensor.h"

namespace mlir {
class Operation;
class OpPassManager;
class Pass;
}  // namespace mlir

namespace lazuli::prim {
class CompositeOp;
}

namespace lazuli::passes {

/// A way to restate some primitives by others, for whatever lacks them.
struct Expansion {
  const char *name, *description;
  /// Empty to leave the op as it is.
  std::optional<ops::Tensor> (*expand)(mlir::Operation* op);
};

extern const Expansion kExpandArgsort, kExpandContractions, kExpandConvGradients, kExpandDetection,
    kExpandDivision, kExpandErf, kExpandFunctions, kExpandIndexing, kExpandPut, kExpandReversals,
    kExpandScan, kExpandSteps, kExpandThreefry, kExpandUpdate, kExpandWindows, kGuardIntegers,
    kRemoveEmpty, kWidenOperands, kWidenAllButWeights, kWidenFloat16ButWeights;

std::span<const Expansion* const> allExpansions();
std::unique_ptr<mlir::Pass> create(const Expansion& expansion);

std::unique_ptr<mlir::Pass> createInlineComposites();
/// Adds that pass, and those that then merge and fold what the definitions have in common. The
/// composites for which `stays` holds are left as they are.
void addInliningOfComposites(mlir::OpPassManager& pipeline,
                             bool (*stays)(prim::CompositeOp) = nullptr);

}  // namespace lazuli::passes
