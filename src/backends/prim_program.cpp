#include "backends/prim_program.h"

#include "passes/passes.h"

namespace lazuli {
namespace {

std::unique_ptr<Module> withoutComposites(const Module& module) {
  std::unique_ptr<Module> copy = module.clone();
  copy->transform([](mlir::OpPassManager& pipeline) { passes::addInliningOfComposites(pipeline); });
  return copy;
}

}  // namespace

std::string PrimProgram::text() const {
  return withoutComposites(module)->text(/*withLocations=*/false);
}

std::string PrimProgram::bytecode() const { return withoutComposites(module)->bytecode(); }

}  // namespace lazuli
