#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "ir/prim.h"
#include "passes/passes.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

void inlineDefinition(prim::CompositeOp op) {
  Block& body = op.getDefinition().front();
  for (auto [argument, input] : llvm::zip(body.getArguments(), op.getInputs()))
    argument.replaceAllUsesWith(input);
  op.replaceAllUsesWith(body.back().getOperands());
  body.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), body.getOperations());
  op.erase();
}

struct InlineComposites : PassWrapper<InlineComposites, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(InlineComposites)
  explicit InlineComposites(Stays stays = {}) : stays(std::move(stays)) {}
  InlineComposites(const InlineComposites& other) : PassWrapper(other), stays(other.stays) {}
  StringRef getArgument() const override { return "inline-composites"; }
  StringRef getDescription() const override { return "Replace composites by their definitions"; }

  void runOnOperation() override {
    getOperation().walk([&](prim::CompositeOp op) {
      if (op.getDefinition().empty() || llvm::is_contained(kept, op.getKind())) return;
      if (!stays || !stays(op)) inlineDefinition(op);
    });
  }

  Stays stays;
  ListOption<std::string> kept{*this, "keep", llvm::cl::desc("The kinds that stay")};
};

}  // namespace

std::unique_ptr<Pass> createInlineComposites() { return std::make_unique<InlineComposites>(); }

void addInliningOfComposites(OpPassManager& pipeline, Stays stays) {
  pipeline.addPass(std::make_unique<InlineComposites>(std::move(stays)));
  pipeline.addPass(createCSEPass());
  pipeline.addPass(createCanonicalizerPass());
}

}  // namespace lazuli::passes
