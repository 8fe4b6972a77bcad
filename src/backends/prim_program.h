#pragma once

#include "backends/backend.h"
#include "ir/module.h"

namespace lazuli {

/// What the graph cache gives a backend. Lazuli's own backends see through it.
struct PrimProgram : Program {
  PrimProgram(Module& module, std::string_view source) : module(module), source(source) {}

  std::string text() const override { return module.text(/*withLocations=*/false); }
  std::string bytecode() const override { return module.bytecode(); }

  Module& module;           ///< It may be rewritten.
  std::string_view source;  ///< Its text before it was lowered.
};

}  // namespace lazuli
