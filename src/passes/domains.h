#pragma once

#include <llvm/ADT/DenseSet.h>
#include <mlir/IR/Block.h>

namespace lazuli::passes {

/// Finds where finite arguments may give NaN or infinity without any overflow: from a function
/// outside its domain, as in `1 / 0` or `sqrt(-1)`. It looks no further back than attention.
class Domains {
 public:
  explicit Domains(mlir::Block& block);

  bool isDefined(mlir::Value value) const { return !undefined_.contains(value); }
  bool isPositive(mlir::Value value) const { return positive_.contains(value); }

 private:
  void findSign(mlir::Operation* op);
  bool isInDomain(mlir::Operation* op) const;

  llvm::DenseSet<mlir::Value> undefined_, positive_, notNegative_;
};

}  // namespace lazuli::passes
