#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

#include "ir/attributes.h"
#include "ir/torch.h"
#include "ops/lower.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

struct ReturnMutations : PassWrapper<ReturnMutations, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReturnMutations)
  StringRef getArgument() const override { return "return-mutations"; }
  StringRef getDescription() const override { return "Return what overwrites an argument"; }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock()) return;
    Block& body = function.front();
    llvm::MapVector<Value, Value> contents;
    for (BlockArgument argument : body.getArguments()) {
      auto type = dyn_cast<torch_ir::MutableTensorType>(argument.getType());
      if (!type) continue;
      argument.setType(type.getContents());
      contents[argument] = argument;
    }
    if (contents.empty()) return;
    for (Operation& op : llvm::make_early_inc_range(body)) {
      if (torch_ir::is(&op, torch_ir::kRead) && contents.contains(op.getOperand(0)))
        op.getResult(0).replaceAllUsesWith(contents[op.getOperand(0)]);
      else if (torch_ir::is(&op, torch_ir::kOverwrite) && contents.contains(op.getOperand(1)))
        contents[op.getOperand(1)] = op.getOperand(0);
      else
        continue;
      op.erase();
    }
    finish(function, contents);
  }

 private:
  static void finish(func::FuncOp function, const llvm::MapVector<Value, Value>& contents) {
    Builder builder(function);
    Operation& last = function.front().back();
    SmallVector<DictionaryAttr> attributes;
    function.getAllResultAttrs(attributes);
    for (auto [argument, value] : contents) {
      if (argument == value) continue;
      last.insertOperands(last.getNumOperands(), value);
      attributes.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
          attribute::kUpdates,
          builder.getI64IntegerAttr(cast<BlockArgument>(argument).getArgNumber()))));
    }
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), last.getOperandTypes()));
    function.setAllResultAttrs(attributes);
  }
};

}  // namespace

std::unique_ptr<Pass> createReturnMutations() { return std::make_unique<ReturnMutations>(); }

}  // namespace lazuli::ops
