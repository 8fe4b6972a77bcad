// Reads MLIR text, runs Lazuli's passes on it by name, and prints the result.

#include <mlir/IR/DialectRegistry.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include <vector>

#include "backend/module.h"
#include "ops/lower.h"
#include "passes/passes.h"
#include "targets/target.h"

int main(int argc, char** argv) {
  using namespace lazuli;
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerPass([] { return ops::createLowerTorchToPrim(); });
  mlir::registerPass(ops::createReturnMutations);
  mlir::registerPass(targets::createReadStableHlo);
  for (const passes::Expansion* expansion : passes::allExpansions())
    mlir::registerPass([=] { return passes::create(*expansion); });
  for (const targets::Target* target : targets::kTargets)
    if (target->translate) mlir::registerPass([=] { return targets::createExport(*target); });

  mlir::DialectRegistry registry;
  registerDialects(registry);
  targets::registerDialects(registry);
  // StableHLO is not registered.
  std::string allow = "--allow-unregistered-dialect";
  std::vector<char*> arguments(argv, argv + argc);
  if (!llvm::is_contained(arguments, allow)) arguments.insert(arguments.begin() + 1, allow.data());
  return mlir::asMainReturnCode(mlir::MlirOptMain(int(arguments.size()), arguments.data(),
                                                  "Lazuli's pass driver\n", registry));
}
