#include "lazy/recovery.h"

#include "lazy/executor.h"

namespace lazuli::lazy {
namespace {

bool hasLostContents = false;

/// `isInvalid` says that contents cannot be computed, and `isLate` that eager would not have come
/// to write them.
void takeBack(const std::function<bool(const Storage&, const Contents&)>& isInvalid,
              const std::function<bool(const Contents&)>& isLate,
              const std::shared_ptr<Failure>& failure) {
  const PendingWork& work = PendingWork::current();
  for (const std::shared_ptr<Storage>& storage : work.changedStorages()) {
    auto stays = [&](const Contents& contents) {
      bool isOfStep = contents.since > work.stepBegan;
      return !isOfStep && !isLate(contents) && !isInvalid(*storage, contents);
    };
    if (stays(storage->contents())) continue;
    if (storage->goBackTo(stays)) {
      failure->tookBackWrites = true;
    } else if (isInvalid(*storage, storage->contents())) {
      storage->lose(failure);
      hasLostContents = true;
    }
  }
}

}  // namespace

void enterStep() { PendingWork::current().stepBegan = OpNode::created++; }
void leaveStep() { PendingWork::current().stepBegan = PendingWork::kNever; }

bool mayTakeBackWrites() {
  const PendingWork& work = PendingWork::current();
  return work.stepBegan != PendingWork::kNever || !work.checks.empty();
}

void noteReplacement(const at::Tensor& earlier, const at::Tensor& later) {
  if (!mayTakeBackWrites() || !earlier.is_lazy() || earlier.device() != later.device() ||
      !earlier.has_storage() || !later.has_storage() ||
      earlier.key_set().has(c10::DispatchKey::Python) ||
      later.key_set().has(c10::DispatchKey::Python))
    return;
  auto layoutOf = [](const at::Tensor& tensor) {
    return std::tuple(tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec(),
                      tensor.storage_offset(), Storage::of(tensor).bytes);
  };
  claim({earlier, later});
  if (layoutOf(earlier) == layoutOf(later)) Storage::of(later).succeed(Storage::of(earlier));
}

bool mayRaiseOnRead() {
  return hasLostContents || std::ranges::any_of(PendingWork::all(), [](const auto& work) {
           return !work->checks.empty() || !work->changed.empty() || !work->failures.empty();
         });
}

void rollBackTo(const OpNode& failed, std::span<const OpNode* const> ops,
                const std::shared_ptr<Failure>& failure) {
  std::unordered_set<const ltc::Node*> tainted{&failed};
  for (const OpNode* op : ops)
    if (std::ranges::any_of(op->operands(), [&](const ltc::Output& operand) {
          return tainted.contains(operand.node);
        }))
      tainted.insert(op);
  PendingWork& work = PendingWork::current();
  int64_t failedAt = failed.sequence;
  work.earliestFailure = std::min(work.earliestFailure, failedAt);
  std::erase_if(work.checks,
                [&](const PendingCheck& check) { return check.op->sequence >= failedAt; });
  takeBack(
      [&](const Storage&, const Contents& each) { return tainted.contains(each.value.node.get()); },
      [&](const Contents& each) { return each.since > failedAt; }, failure);
}

void rollBackDevice(int ordinal, std::span<const OpNode* const> ops,
                    const std::shared_ptr<Failure>& failure) {
  PendingWork& work = PendingWork::current();
  if (!ops.empty()) work.earliestFailure = std::min(work.earliestFailure, ops[0]->sequence);
  std::erase_if(work.checks, [&](const PendingCheck& check) { return check.ordinal == ordinal; });
  takeBack([&](const Storage& storage,
               const Contents& each) { return storage.ordinal == ordinal && !each.isSettled(); },
           [](const Contents&) { return false; }, failure);
}

bool followsFailure(const Storage& storage) {
  return storage.isLost() || storage.firstWritten() > PendingWork::current().earliestFailure;
}

}  // namespace lazuli::lazy
