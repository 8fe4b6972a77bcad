#include "backends/cpu/plan/planner.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "backends/cpu/plan/composites.h"
#include "backends/cpu/plan/function_planner.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace lazuli::cpu {

std::string toString(const PlannedFunction& planned) {
  std::string text = toString(planned.plan);
  for (auto [number, nest] : llvm::enumerate(planned.kernels))
    text += std::format("kernel {}: {}\n", number, toString(nest));
  return text;
}

void addPassesBeforePlanning(mlir::OpPassManager& pipeline, const PlanOptions& options) {
  passes::addInliningOfComposites(pipeline, [optimize = options.optimize](mlir::Operation* op) {
    return optimize && hasStep(mlir::cast<prim::CompositeOp>(op));
  });
  if (options.optimize) {
    pipeline.addPass(passes::create(passes::kRecognizeQuantized));
    pipeline.addPass(passes::create(passes::kDequantizeAfterGather));
    pipeline.addPass(passes::createSinkPadding());
    pipeline.addPass(passes::createHoistSlices());
  }
  pipeline.addPass(passes::create(passes::kExpandContractions));
  pipeline.addPass(passes::create(!options.optimize ? passes::kWidenOperands
                                  : multipliesBfloat16(options.isa)
                                      ? passes::kWidenFloat16ButWeights
                                      : passes::kWidenAllButWeights));
  pipeline.addPass(mlir::createCSEPass());
}

PlannedFunction plan(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                     const PlanOptions& options) {
  mlir::Builder builder(function);
  llvm::SmallVector<mlir::DictionaryAttr> attributes(function.getNumArguments(),
                                                     builder.getDictionaryAttr({}));
  for (auto [attribute, role] : llvm::zip(attributes, roles))
    if (role.stable)
      attribute = builder.getDictionaryAttr(
          builder.getNamedAttr(passes::kStableAttribute, builder.getUnitAttr()));
  function.setAllArgAttrs(attributes);
  KernelList kernels(options.isa);
  runtime::Plan made = planFunction(function, roles, options, kernels);
  made.guards = SizeScope::currentGuards();
  return {std::move(made), std::move(kernels.nests)};
}

}  // namespace lazuli::cpu
