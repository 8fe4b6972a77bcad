// A graph as a front end records it, before there is any MLIR.

#pragma once

#include "backend/backend.h"
#include "backend/events.h"
#include "ops/registry.h"
#include "support/hash.h"

namespace lazuli {

/// One application of an op. Its tensor arguments are only types; a `Trace` wires them up.
struct Call {
  Call(const ops::OpDefinition& op, ops::Operand::List arguments, Site source, bool scalarsVary);

  /// A number among the arguments that may change without changing the structure.
  struct Variable {
    enum Kind : uint8_t {
      Size,
      Scalar,
      /// A scalar that is sure to change, such as a random key.
      RunTime,
    } kind;
    ops::Number value;
  };
  /// What `number`, given for `parameter`, is. Empty if it is part of the structure.
  static std::optional<Variable::Kind> kindOf(const ops::Parameter& parameter,
                                              const ops::Number& number);

  const ops::OpDefinition* op;
  ops::Operand::List arguments;
  Site source;
  Hash structure;
  std::vector<Variable> variables;
};

/// Values are numbered from 0: first the inputs, then each tensor result of each call.
struct Trace {
  ops::Tensors inputs;
  std::vector<ArgumentRole> roles;
  std::vector<const Call*> calls;
  std::vector<int> wiring;  ///< The value for each tensor argument of each call.
  std::vector<int> outputs;

  /// Covers everything but the variables.
  Hash structure() const;
  /// The inputs' extents, then the calls' variables.
  std::vector<Call::Variable> variables() const;
  /// The call that has variable number `place`, or that first reads the input that has it.
  const Call& callWith(size_t place) const;
};

/// How a compiled graph has each variable: as a number, perhaps symbolic, or as an argument.
using Bindings = std::vector<std::optional<ops::Number>>;

/// Adds the trace to `module` as a function in the torch dialect.
void importTrace(const Trace& trace, const Bindings& bindings, Module& module);

}  // namespace lazuli
