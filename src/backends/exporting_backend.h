#pragma once

#include "backends/backend.h"
#include "ir/module.h"
#include "ops/lower.h"

namespace lazuli {

/// What a backend with an export target gets.
struct ExportedProgram : Program {
  explicit ExportedProgram(Module& module) : module(module) {}
  std::string text() const override;
  std::string bytecode() const override { return module.bytecode(); }

  Module& module;
};

/// A backend that takes prim, and gives `backend` each graph in its own target. Throws `Error` if
/// there is no such target.
std::unique_ptr<Backend> takingPrim(std::unique_ptr<Backend> backend, ops::KeptOps kept = {});

}  // namespace lazuli
