#include "backends/cpu/build/stages.h"

#include <mlir/IR/IRMapping.h>

#include <deque>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

class StageCutter {
 public:
  std::vector<StageFunction> run(func::FuncOp whole) && {
    begin(whole);
    for (Operation& op : whole.front()) {
      if (auto bind = dyn_cast<prim::BindOp>(op)) {
        drafts_.back().count = import(bind.getCount());
        drafts_.back().stage.symbol = bind.getSymbol()[0].lastSymbol();
        begin(whole);
      } else if (!isRepeated(&op)) {
        copy(&op);
      }
    }
    llvm::DenseMap<Value, int> numbers;
    std::vector<StageFunction> stages;
    for (Draft& draft : drafts_) {
      for (Value value : draft.taken) {
        auto argument = dyn_cast<BlockArgument>(value);
        draft.stage.sources.push_back(
            {bool(argument), argument ? int(argument.getArgNumber()) : numbers.at(value)});
      }
      for (Value value : draft.given) numbers.try_emplace(value, numbers.size());
      stages.push_back(finish(draft));
    }
    return stages;
  }

 private:
  struct Draft {
    StageFunction stage;
    IRMapping mapping;
    Value count;
    /// Values of the whole function.
    llvm::SetVector<Value> taken, given;
  };

  /// Each stage that needs such a value makes it itself, which costs no memory.
  static bool isRepeated(Operation* op) {
    return prim::isView(op) || (op->getNumOperands() == 0 && op->getNumResults() == 1);
  }

  void begin(func::FuncOp whole) {
    auto& function = drafts_.emplace_back().stage.function;
    function = func::FuncOp::create(whole.getLoc(), "stage",
                                    FunctionType::get(whole.getContext(), {}, {}));
    function->addEntryBlock();
  }

  void copy(Operation* op) {
    Draft& draft = drafts_.back();
    for (Value operand : op->getOperands()) import(operand);
    OpBuilder::atBlockEnd(&draft.stage.function->front()).clone(*op, draft.mapping);
    makers_[op] = &draft;
  }

  Value import(Value value) {
    Draft& draft = drafts_.back();
    if (draft.mapping.contains(value)) return draft.mapping.lookup(value);
    Operation* op = value.getDefiningOp();
    if (op && isRepeated(op)) {
      copy(op);
    } else {
      if (op) makers_.at(op)->given.insert(value);
      draft.taken.insert(value);
      draft.mapping.map(value,
                        draft.stage.function->front().addArgument(value.getType(), value.getLoc()));
    }
    return draft.mapping.lookup(value);
  }

  static StageFunction finish(Draft& draft) {
    func::FuncOp function = *draft.stage.function;
    Block& body = function.front();
    if (draft.count) {
      SmallVector<Value> results{draft.count};
      for (Value value : draft.given) results.push_back(draft.mapping.lookup(value));
      OpBuilder::atBlockEnd(&body).create<func::ReturnOp>(function.getLoc(), results);
    }
    function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                       body.back().getOperandTypes()));
    return std::move(draft.stage);
  }

  std::deque<Draft> drafts_;
  llvm::DenseMap<Operation*, Draft*> makers_;
};

}  // namespace

std::vector<StageFunction> cutIntoStages(func::FuncOp function) {
  return StageCutter().run(function);
}

}  // namespace lazuli::cpu
