#include "backends/cpu/build/lowered_program.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ops/lower.h"
#include "targets/symbols.h"

namespace lazuli::cpu {
namespace {

enum class Sizes : uint8_t { Fixed, Generic, Hinted };

void fixSizes(mlir::func::FuncOp function, const Ints& symbols) {
  for (unsigned number = 0; number < function.getNumArguments(); ++number)
    if (auto bound = function.getArgAttrOfType<prim::SizesAttr>(number, attribute::kBoundSizes))
      function.setArgAttr(
          number, attribute::kBoundSizes,
          prim::SizesAttr::of(function.getContext(), toShape(evaluate(bound.shape(), symbols))));
}

std::set<Guard> guardsOfPreparing(Module& module, const PlanOptions& options,
                                  const SizeScope& outer) {
  SizeScope scope(outer.examples(), outer.ranges());
  module.transform([&](mlir::OpPassManager& passes) { addPassesBeforePlanning(passes, options); });
  return scope.guards();
}

/// Throws `Error` if the result would not take the sizes of the example.
LoweredProgram lowerFor(Sizes sizes, const Module& source, const PlanOptions& options) {
  LoweredProgram program{source.clone()};
  mlir::func::FuncOp function = program.module->function();
  const targets::Symbols symbols(function);
  const Ints& hints = symbols.hints();
  if (sizes == Sizes::Fixed) {
    fixSizes(function, hints);
    for (auto [symbol, hint] : llvm::enumerate(hints))
      program.guards.push_back({Size::symbol(int(symbol)), hint, /*isLess=*/false, true});
  }
  SizeScope scope(sizes == Sizes::Generic ? symbols.genericExamples() : hints, symbols.ranges());
  program.module->transform([&](mlir::OpPassManager& passes) {
    passes.addPass(ops::createLowerTorchToPrim(ops::CheckLines::Short));
  });
  for (const Guard& guard : guardsOfPreparing(*program.module, options, scope))
    if (restrictsPlan(guard)) scope.demand(guard);
  require(sizes != Sizes::Generic || symbols.admitsHints(scope.guards()), "it needs other sizes");
  symbols.record(function, scope);
  program.space = {scope.examples(), scope.ranges(), targets::sizeRulesOf(function).conditions};
  return program;
}

}  // namespace

std::vector<LoweredProgram> lowerPrograms(const Module& source, const PlanOptions& options) {
  std::vector<LoweredProgram> programs;
  if (!targets::Symbols(source.clone()->function()).hints().empty()) {
    programs.push_back(lowerFor(Sizes::Fixed, source, options));
    try {
      // Sizes that are equal by accident in the example would have to stay equal.
      programs.push_back(lowerFor(Sizes::Generic, source, options));
      return programs;
    } catch (const Error&) {
      // The example's own sizes are next.
    }
  }
  programs.push_back(lowerFor(Sizes::Hinted, source, options));
  return programs;
}

}  // namespace lazuli::cpu
