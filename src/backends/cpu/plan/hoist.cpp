#include "backends/cpu/plan/hoist.h"

#include <mlir/IR/IRMapping.h>

#include "backends/cpu/plan/quantized.h"
#include "ir/prim.h"
#include "passes/analysis.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

constexpr int64_t kLargestVector = 1 << 16;

int64_t elementsOf(Value value) { return cast<ShapedType>(value.getType()).getNumElements(); }

/// The arguments and, in an order that can run, the ops that a value depends on.
struct Cone {
  llvm::SetVector<Value> values;

  void add(Value value) {
    if (values.contains(value)) return;
    if (Operation* op = value.getDefiningOp())
      for (Value operand : op->getOperands()) add(operand);
    values.insert(value);
  }
};

std::optional<HoistedWork> extract(Value value, bool isWeight) {
  Cone cone;
  cone.add(value);
  auto arguments = llvm::filter_to_vector(cone.values, llvm::IsaPred<BlockArgument>);
  bool computes = llvm::any_of(cone.values, [](Value part) {
    return part.getDefiningOp() && !prim::isView(part.getDefiningOp());
  });
  if (arguments.empty() || !(computes || isWeight)) return {};
  llvm::stable_sort(arguments, [](Value a, Value b) { return elementsOf(a) > elementsOf(b); });
  HoistedWork work{.isWeight = isWeight};
  for (Value argument : arguments)
    work.inputs.push_back(int(cast<BlockArgument>(argument).getArgNumber()));
  if (!value.getDefiningOp()) return work;

  OpBuilder builder(value.getContext());
  work.function = func::FuncOp::create(
      value.getLoc(), "prepare",
      builder.getFunctionType(ValueRange(arguments).getTypes(), value.getType()));
  builder.setInsertionPointToEnd(work.function->addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, work.function->getArguments());
  for (Value part : cone.values)
    if (Operation* op = part.getDefiningOp()) builder.clone(*op, mapping);
  builder.create<func::ReturnOp>(value.getLoc(), mapping.lookup(value));
  return work;
}

bool isWeight(OpOperand& use) {
  Operation* op = use.getOwner();
  bool takesWeight = isa<prim::ConvOp, prim::ConvGradInputOp>(op) ||
                     (isa<prim::MatmulOp>(op) && prim::rankOf(op->getResult(0)) == 2);
  return takesWeight ? use.getOperandNumber() == 1 : isQuantizedWeight(use);
}

/// Whether a broadcast repeats a small vector, for work that is not stable itself.
bool isRepeatedVector(OpOperand& use, passes::StableValues& stable) {
  return elementsOf(use.get()) <= kLargestVector &&
         !llvm::all_of(use.getOwner()->getUsers(), [&](Operation* user) {
           return user->getNumResults() && stable.contains(user->getResult(0));
         });
}

}  // namespace

std::vector<HoistedWork> hoistStableWork(func::FuncOp function) {
  passes::StableValues stable;
  std::vector<HoistedWork> hoisted;
  std::vector<OpOperand*> uses;
  for (Operation& op : llvm::make_early_inc_range(function.getOps()))
    for (OpOperand& operand : op.getOpOperands()) {
      const bool packs = isWeight(operand);
      if (!(packs || isa<prim::BroadcastOp>(op)) || !stable.contains(operand.get()) ||
          !(packs || isRepeatedVector(operand, stable)))
        continue;
      OpOperand* use = &operand;
      // Packing does the transposing. This use gets a transpose of its own, as it gets its own
      // slot.
      if (auto transpose = use->get().getDefiningOp<prim::TransposeOp>(); transpose && packs) {
        Operation* own = OpBuilder(&op).clone(*transpose);
        use->set(own->getResult(0));
        use = &own->getOpOperand(0);
      }
      if (std::optional<HoistedWork> work = extract(use->get(), packs)) {
        hoisted.push_back(std::move(*work));
        uses.push_back(use);
      }
    }
  Block& body = function.front();
  for (OpOperand* use : uses) use->set(body.addArgument(use->get().getType(), use->get().getLoc()));
  function.setType(
      FunctionType::get(function.getContext(), body.getArgumentTypes(), function.getResultTypes()));
  function.removeArgAttrsAttr();
  return hoisted;
}

}  // namespace lazuli::cpu
