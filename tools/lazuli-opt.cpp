// Reads MLIR text, runs Lazuli's passes on it by name, and prints the result.

#include <mlir/IR/DialectRegistry.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include "backend/module.h"
#include "ops/lower.h"
#include "passes/passes.h"

int main(int argc, char** argv) {
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerPass(lazuli::ops::createLowerTorchToPrim);
  mlir::registerPass(lazuli::passes::createExpandContractions);
  mlir::registerPass(lazuli::passes::createFoldChannelAffine);
  mlir::DialectRegistry registry;
  lazuli::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Lazuli's pass driver\n", registry));
}
