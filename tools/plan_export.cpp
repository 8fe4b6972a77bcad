#include "plan_export.h"

#include <mlir/Pass/PassManager.h>

#include "ir/attributes.h"
#include "ir/module.h"
#include "ops/lower.h"
#include "targets/symbols.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli {
namespace {

runtime::InstructionSet instructionSetNamed(std::string_view name) {
  const auto* found = llvm::find(runtime::kInstructionSetNames, name);
  require(found != runtime::kInstructionSetNames.end(),
          "unknown cpu '{}'; the choices are avx2, avx512 and avx512-bf16", name);
  return runtime::InstructionSet(found - runtime::kInstructionSetNames.begin());
}

void transform(ModuleOp module, function_ref<void(OpPassManager&)> populate) {
  PassManager pipeline(module->getName(), OpPassManager::Nesting::Implicit);
  populate(pipeline);
  require(succeeded(pipeline.run(module)), "the function cannot be planned");
}

std::vector<ArgumentRole> rolesOf(func::FuncOp function) {
  std::vector<ArgumentRole> roles(function.getNumArguments());
  for (auto [number, role] : llvm::enumerate(roles))
    role.stable = function.getArgAttr(number, attribute::kWeight) ||
                  function.getArgAttr(number, attribute::kValue);
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    if (auto updated = function.getResultAttrOfType<IntegerAttr>(result, attribute::kUpdates))
      roles.at(updated.getValue().getLimitedValue()) = {.donatedTo = int(result)};
  return roles;
}

struct PrintPlan : PassWrapper<PrintPlan, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintPlan)
  PrintPlan() = default;
  PrintPlan(const PrintPlan& other) : PassWrapper(other) {}
  StringRef getArgument() const override { return "plan"; }
  StringRef getDescription() const override {
    return "Print the CPU's plan for a function in the torch dialect, in place of the function";
  }
  void getDependentDialects(DialectRegistry& registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    try {
      OwningOpRef<ModuleOp> copy = getOperation().clone();
      llvm::outs() << toString(planExport(*copy, cpu).planned);
      llvm::outs().flush();
      getOperation().getBody()->clear();
    } catch (const Error& error) {
      emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("avx2, avx512 or avx512-bf16"),
                          llvm::cl::init("avx2")};
};

}  // namespace

PlannedExport planExport(ModuleOp module, std::string_view cpu) {
  cpu::PlanOptions options{instructionSetNamed(cpu), /*optimize=*/true, /*allowsWinograd=*/true};
  auto functions = module.getOps<func::FuncOp>();
  require(llvm::hasSingleElement(functions) && (*functions.begin()).getBody().hasOneBlock(),
          "expected one function, with a body of one block");
  func::FuncOp function = *functions.begin();
  targets::liftWeights(function);
  transform(module, [](OpPassManager& passes) { passes.addPass(ops::createReturnMutations()); });
  std::vector<ArgumentRole> roles = rolesOf(function);
  targets::Symbols symbols(function);
  SizeScope scope(symbols.hints(), symbols.ranges());
  transform(module, [&](OpPassManager& passes) {
    passes.addPass(ops::createLowerTorchToPrim());
    cpu::addPassesBeforePlanning(passes, options);
  });
  return {cpu::plan(function, roles, options), symbols.hints()};
}

std::unique_ptr<Pass> createPrintPlan() { return std::make_unique<PrintPlan>(); }

}  // namespace lazuli
