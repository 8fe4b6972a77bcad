#pragma once

#include "targets/linalg/builder.h"

namespace lazuli::targets {

/// Branches and loops, in the dialect `scf`.
class LinalgControl : public LinalgBuilder {
 public:
  using LinalgBuilder::LinalgBuilder;

 protected:
  Values branch(prim::IfOp op);
  Values whileLoop(prim::WhileOp op);

 private:
  llvm::SmallVector<mlir::Type> typesOf(mlir::ValueRange originals);
  /// In a loop a tensor of rank 0, such as a counter, goes round as a plain number.
  Values carried(mlir::ValueRange originals);
  Values asTensors(prim::WhileOp op, mlir::ValueRange state);
  Values turn(prim::WhileOp op, mlir::ValueRange state);
  /// Its flag, its count and its counter need not go round.
  Values countedLoop(prim::WhileOp op, Values state);
  /// The flag goes last, since IREE drops it from the results, and crashes if that shifts others.
  Values openLoop(prim::WhileOp op, const Values& initial);
};

}  // namespace lazuli::targets
