#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "support/shape.h"

namespace lazuli::targets {

/// The dynamic sizes of a function's arguments.
class Symbols {
 public:
  /// Binds each `?` of a function in the torch dialect to a symbol.
  explicit Symbols(mlir::func::FuncOp function);

  const Ints& examples() const { return examples_; }

  /// Writes the arguments' sizes into the function, and those of the guards that matter. A guard
  /// on a size that depends on the data becomes a check.
  void record(mlir::func::FuncOp function, std::set<Guard> guards) const;

 private:
  Size declare(mlir::Operation* symbol);
  Size add(int64_t example);
  bool matters(const Guard& guard) const;

  Ints examples_;
  llvm::DenseMap<mlir::Operation*, Size> declared_;
  std::vector<Guard> ranges_;
  bool seesStorage_ = false;
};

}  // namespace lazuli::targets
