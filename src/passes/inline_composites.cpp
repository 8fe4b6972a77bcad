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
  explicit InlineComposites(bool (*stays)(prim::CompositeOp) = nullptr) : stays(stays) {}
  InlineComposites(const InlineComposites& other) : PassWrapper(other), stays(other.stays) {}
  StringRef getArgument() const override { return "inline-composites"; }
  StringRef getDescription() const override { return "Replace composites by their definitions"; }

  void runOnOperation() override {
    getOperation().walk([&](prim::CompositeOp op) {
      if (!llvm::is_contained(kept, op.getKind()) && !(stays && stays(op))) inlineDefinition(op);
    });
  }

  bool (*stays)(prim::CompositeOp);
  ListOption<std::string> kept{*this, "keep", llvm::cl::desc("The kinds that stay")};
};

}  // namespace

std::unique_ptr<Pass> createInlineComposites() { return std::make_unique<InlineComposites>(); }

void addInliningOfComposites(OpPassManager& pipeline, bool (*stays)(prim::CompositeOp)) {
  pipeline.addPass(std::make_unique<InlineComposites>(stays));
  pipeline.addPass(createCSEPass());
  pipeline.addPass(createCanonicalizerPass());
}

}  // namespace lazuli::passes
