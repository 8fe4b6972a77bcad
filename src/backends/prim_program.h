#pragma once

#include "backends/backend.h"
#include "ir/module.h"

namespace lazuli {

/// What the graph cache gives a backend. Lazuli's own backends see through it.
struct PrimProgram : Program {
  PrimProgram(Module& module, std::string_view source) : module(module), source(source) {}

  /// Both are in primitives alone.
  std::string text() const override;
  std::string bytecode() const override;

  Module& module;           ///< It may be rewritten.
  std::string_view source;  ///< Its text before it was lowered.
};

}  // namespace lazuli
