#include "backends/cpu/plan/storage_policy.h"

#include <llvm/ADT/SmallPtrSet.h>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

constexpr int kLongestExpression = 48, kCheapExpression = 4, kCheapWithoutTraffic = 12;

/// What becomes of a value, looking through views.
struct Uses {
  llvm::SmallPtrSet<Operation*, 4> users;
  bool needMemory = false;
  bool repeat = false;  ///< Some element is read more than once by one user.

  void collect(Value value) {
    for (OpOperand& use : value.getUses()) {
      Operation* user = use.getOwner();
      needMemory |= needsMemory(use);
      repeat |= isa<prim::WindowsOp>(user) ||
                (isa<prim::GatherOp>(user) && use.getOperandNumber() == 0) ||
                (isa<prim::BroadcastOp>(user) &&
                 !numel(prim::shapeOf(value)).same(numel(prim::shapeOf(user->getResult(0)))));
      // Pooling reads through its padding.
      if (isa<prim::PadOp>(user))
        repeat |= llvm::any_of(user->getUsers(), llvm::IsaPred<prim::WindowsOp>);
      if (prim::isView(user))
        collect(user->getResult(0));
      else
        users.insert(user);
    }
  }
};

}  // namespace

StoragePolicy::Cost StoragePolicy::costOf(Value value) const {
  auto stored = views_.find(value);
  if (stored == views_.end()) return costs_.lookup(value);
  const View& view = stored->second;
  bool streams = !numel(view.shape).same(1);
  for (auto [extent, stride] : llvm::zip(view.shape, view.strides))
    streams &= extent.same(1) || !stride.same(0);
  return {0, 1, streams};
}

bool StoragePolicy::shouldStore(Operation* op) {
  Cost cost{op->getNumOperands() > 0 && !prim::isView(op)};
  for (Value operand : op->getOperands()) {
    Cost part = costOf(operand);
    cost = {cost.operations + part.operations, cost.loads + part.loads, cost.streams + part.streams,
            cost.expensive || part.expensive};
  }
  auto map = dyn_cast<prim::MapOp>(op);
  cost.expensive |= isa<prim::GatherOp>(op) || (map && isExpensive(map.getFunction()));
  Value value = op->getResult(0);
  costs_[value] = cost;
  if (prim::isView(op) || cost.operations == 0) return false;

  Uses uses;
  uses.collect(value);
  if (uses.needMemory || cost.operations > kLongestExpression) return true;
  // A single number is computed outside the loops, so repeating it is free.
  bool isSingle = numel(prim::shapeOf(value)).same(1);
  bool isCheap = !cost.expensive && cost.streams <= 1 &&
                 cost.operations <= (cost.streams ? kCheapExpression : kCheapWithoutTraffic);
  bool onlyMoves = cost.operations == 1 && isa<prim::PadOp>(op);
  if (uses.repeat && !isSingle && !onlyMoves && (cost.loads > 0 || !isCheap)) return true;
  return uses.users.size() > 1 && !isCheap;
}

}  // namespace lazuli::cpu
