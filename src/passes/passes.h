// Passes from prim to prim. Each has a file and a test of its own name.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "ops/builder/tensor.h"

namespace mlir {
class Operation;
class OpPassManager;
class Pass;
}  // namespace mlir

namespace lazuli::passes {

/// A way to restate some primitives by others, for whatever lacks them.
struct Expansion {
  const char *name, *description;
  /// Empty to leave the op as it is.
  std::optional<ops::Tensor> (*expand)(mlir::Operation* op);
};

extern const Expansion kDequantizeAfterGather, kExpandArgsort, kExpandContractions,
    kExpandConvGradients, kExpandDetection, kExpandDivision, kExpandErf, kExpandFunctions,
    kExpandIndexing, kExpandIndexingInPlace, kExpandPut, kExpandReversals, kExpandScan,
    kExpandSteps, kExpandThreefry, kExpandThreefryWithoutOverflow, kExpandUpdate, kExpandWindows,
    kGuardIntegers, kRecognizeQuantized, kRemoveEmpty, kWidenOperands, kWidenAllButWeights,
    kWidenFloat16ButWeights;

std::span<const Expansion* const> allExpansions();

/// Picks the ops that a pass leaves as they are.
using Stays = std::function<bool(mlir::Operation*)>;

std::unique_ptr<mlir::Pass> create(const Expansion& expansion, Stays stays = {});

std::unique_ptr<mlir::Pass> createSinkPadding();
/// A composite that it changes loses its definition.
std::unique_ptr<mlir::Pass> createHoistSlices();

std::unique_ptr<mlir::Pass> createInlineComposites();
/// Adds that pass, and those that then merge and fold what the definitions have in common.
void addInliningOfComposites(mlir::OpPassManager& pipeline, Stays stays = {});

}  // namespace lazuli::passes
