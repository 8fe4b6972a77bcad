#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

#include "ir/prim.h"
#include "ops/builder/emission.h"
#include "ops/builder/primitives.h"

namespace lazuli::passes {

/// A pass that offers each op to the function from `Derived::rewriter`, which may build a
/// replacement with the op builder. Ops that this leaves unused stay until the next `canonicalize`.
template <typename Derived>
struct RewritePass : mlir::PassWrapper<Derived, mlir::OperationPass<mlir::func::FuncOp>> {
  void runOnOperation() override {
    mlir::OpBuilder builder(&this->getContext());
    ops::Emission emission(builder);
    auto rewrite = static_cast<Derived*>(this)->rewriter();
    std::vector<mlir::Operation*> all;
    this->getOperation().walk([&](mlir::Operation* op) { all.push_back(op); });
    for (mlir::Operation* op : all) {
      if (op->getNumResults() != 1 || op->getNumRegions()) continue;
      builder.setInsertionPoint(op);
      emission.location = op->getLoc();
      try {
        if (std::optional<ops::Tensor> replacement = rewrite(op)) {
          op->getResult(0).replaceAllUsesWith(
              toValue(reshape(*replacement, prim::shapeOf(op->getResult(0)))));
          op->erase();
        }
      } catch (const Error& error) {
        mlir::emitError(op->getLoc(), error.what());
        this->signalPassFailure();
      }
    }
  }
};

}  // namespace lazuli::passes
