#pragma once

#include "backends/backend.h"
#include "observe/events.h"
#include "ops/builder/tensor.h"
#include "ops/lower.h"
#include "support/hash.h"

namespace lazuli {

class Module;

/// A number in a graph that may change without changing the structure.
struct Variable {
  enum Kind : uint8_t {
    Size,
    Scalar,
    /// A scalar that is sure to change, such as a random key.
    RunTime,
  } kind;
  ops::Number value;
};

using Variables = std::vector<Variable>;

/// How a compiled graph has each variable: as a number, perhaps symbolic, or as an argument.
using Bindings = std::vector<std::optional<ops::Number>>;

/// What a front end asks the graph cache to run.
class Graph {
 public:
  virtual ~Graph() = default;

  /// Covers everything but the variables.
  virtual Hash structure() const = 0;
  virtual Variables variables() const = 0;
  /// The op that has variable number `place`, in words, and its site.
  virtual std::pair<std::string, Site> ownerOf(size_t place) const = 0;

  struct Call {
    std::string_view op;
    Hash structure;
    Site source;
  };
  /// Its ops in order, if the front end recorded them one by one.
  virtual std::vector<Call> outline() const { return {}; }

  /// Fills `module` with one function, which takes the variables that are not bound last.
  virtual void import(const Bindings& bindings, Module& module) const = 0;
  /// Restates that function in the prim dialect.
  virtual void lower(Module& module, const ops::KeptOps& kept) const = 0;
  /// For a function that takes a random key once it is lowered.
  virtual int64_t key() const { return 0; }

  std::vector<ArgumentRole> roles;
};

}  // namespace lazuli
