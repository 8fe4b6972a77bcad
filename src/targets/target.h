// What an export target is, and the list of them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/builder/primitives.h"
#include "ops/lower.h"
#include "passes/passes.h"
#include "targets/folding.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
namespace func {
class FuncOp;
}
}  // namespace mlir

namespace lazuli {
class Module;
}

namespace lazuli::targets {

struct Target {
  std::string name;
  /// The dialects of its ops, beside `builtin` and `func`. The first tells a module of this target.
  std::vector<std::string> dialects;
  /// The op for a constant tensor, and its attribute.
  const char *constantOp, *constantAttribute;
  /// Whether its code can fail a run. If not, its checks get a function of their own.
  bool hasChecks = false;
  /// Its refusal of a size that depends on the data, if it has none.
  const char* withoutDataSizes = nullptr;
  /// If not, the definitions of kept ops are in an inner module.
  bool hasCalls = true;
  /// Whether its tools read weights from resources, and not only from within an op.
  bool hasResources = true;
  /// Whether it has an op for this composite, or for this primitive that an expansion would
  /// restate.
  bool (*takes)(mlir::Operation*) = nullptr;
  /// Whether its integer contraction has a zero point for the input. Without strides that is a
  /// matmul.
  bool (*takesZeroPoint)(const ops::ConvGeometry&) = nullptr;
  /// Whether it has the composite `rescale`.
  bool rescales = false;
  /// What leaves only the primitives that `translate` knows, in order.
  std::vector<const passes::Expansion*> expansions;
  /// Reports all that the target cannot express of a function in the torch dialect, and is then
  /// false.
  bool (*admit)(mlir::func::FuncOp) = nullptr;
  /// Adds the checks that the target's own limits need, to a function in the prim dialect.
  void (*addChecks)(mlir::func::FuncOp) = nullptr;
  /// Rewrites it from the prim dialect, and reports as `admit` does.
  bool (*translate)(mlir::func::FuncOp) = nullptr;
  /// Tidies a translated function, once it has its weights.
  void (*tidy)(mlir::func::FuncOp) = nullptr;
  /// Adds the passes that come last.
  void (*finish)(mlir::OpPassManager&) = nullptr;
};

extern const Target kTorch, kLinalg, kTosa, kStableHlo;
inline constexpr const Target* kTargets[] = {&kTorch, &kTosa, &kStableHlo, &kLinalg};

/// Adds the upstream dialects that the targets use.
void registerDialects(mlir::DialectRegistry& registry);

struct ExportOptions {
  ops::CheckLines checkLines = ops::CheckLines::Short;
  ops::KeptOps kept;
  /// Without one, work on weights alone stays in the module.
  Evaluator evaluate;
  /// Whether a contraction of dequantized operands is done on their integers.
  bool keepsIntegers = true;
};

/// `torch-to-NAME`: the whole way from the torch dialect to a module that can be saved.
std::unique_ptr<mlir::Pass> createExport(const Target& target, ExportOptions options = {});

/// Runs that pass.
void exportTo(const Target& target, Module& module, const ExportOptions& options = {});

/// `stablehlo-to-prim`: reads back the part of StableHLO that Lazuli writes.
std::unique_ptr<mlir::Pass> createReadStableHlo();

/// Throws `Error` if there is none of this name.
const Target& targetNamed(std::string_view name);
/// The version, or 0 for a module that Lazuli did not write. Throws `Error` if it is too new.
int64_t formatOf(const Module& module);
/// Throws `Error` if the module's format is newer than this version's, or it has a foreign op.
const Target& targetOf(const Module& module);

}  // namespace lazuli::targets
