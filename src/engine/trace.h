// A graph as a front end records it, before there is any MLIR.

#pragma once

#include "engine/graph.h"
#include "ops/registry.h"

namespace lazuli {

/// One application of an op. Its tensor arguments are only types; a `Trace` wires them up.
struct TracedOp {
  TracedOp(const ops::OpDefinition& op, ops::Operand::List arguments, Site source,
           bool scalarsVary);

  /// What `number`, given for `parameter`, is. Empty if it is part of the structure.
  static std::optional<Variable::Kind> kindOf(const ops::Parameter& parameter,
                                              const ops::Number& number);

  const ops::OpDefinition* op;
  ops::Operand::List arguments;
  Site source;
  Hash structure;
  std::vector<Variable> variables;
};

/// Stands for a function in the torch dialect that has one op with tensors as results. It takes the
/// function's text and then a list of its arguments, and a trace's module gets the function's body.
const ops::OpDefinition& textCall();

/// Values are numbered from 0: first the inputs, then each tensor result of each call.
struct Trace : Graph {
  ops::Tensors inputs;
  std::vector<const TracedOp*> calls;
  std::vector<int> wiring;  ///< The value for each tensor argument of each call.
  std::vector<int> outputs;

  Hash structure() const override;
  /// The inputs' extents, then the calls' variables.
  Variables variables() const override;
  std::pair<std::string, Site> ownerOf(size_t place) const override;
  std::vector<Call> outline() const override;
  void import(const Bindings& bindings, Module& module) const override;
  void lower(Module& module, const ops::KeptOps& kept) const override;

 private:
  /// The call that has variable number `place`, or that first reads the input that has it.
  const TracedOp& callWith(size_t place) const;
};

}  // namespace lazuli
