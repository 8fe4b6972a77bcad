// How a module of any target is called.
#pragma once

#include <string>

#include "support/dtype.h"
#include "support/size_rules.h"

namespace lazuli {
class Module;
}

namespace lazuli::targets {

/// An argument or a result.
struct Port {
  DType dtype;     ///< As PyTorch sees it.
  DType stored;    ///< As the function has it.
  Ints shape;      ///< As PyTorch sees it, with -1 for a dynamic size.
  bool isFlat;     ///< The function has it as a vector.
  bool isNumber;   ///< The function has it as a Python number.
  bool isComplex;  ///< Its last dimension holds the two parts of each number.
  bool isKey;
  std::string name;
  bool isWeight;
  int64_t updates;                    ///< The argument whose new value it is, or -1.
  Shape sizes;                        ///< The shape with its symbols. Empty if that says no more.
  std::vector<std::string> dimNames;  ///< The user's, for the dynamic sizes. May be empty.
  Ints dimOrder;                      ///< How it must lie in memory. Empty if that does not matter.
};

struct Signature {
  /// Leaves the function with a result for each argument that it overwrites.
  explicit Signature(Module& module);

  /// Throws `Error` unless the arguments' dynamic sizes suit the function.
  void checkSizes(const std::vector<Ints>& shapes) const;

  std::vector<Port> arguments, results;
  SizeRules rules;
};

}  // namespace lazuli::targets
