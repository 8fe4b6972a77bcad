#include "lazy/recovery.h"

namespace lazuli::lazy {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// Both are sequence numbers of nodes.
thread_local int64_t stepBegan = kNever, earliestFailure = kNever;
bool hasLostContents = false;

/// `isInvalid` says that contents cannot be computed, and `isLate` that eager would not have come
/// to write them.
void takeBack(const std::function<bool(const Storage&, const Contents&)>& isInvalid,
              const std::function<bool(const Contents&)>& isLate, const std::string& error) {
  for (const std::shared_ptr<Storage>& storage : Storage::changed()) {
    auto stays = [&](const Contents& contents) {
      bool isOfStep = contents.since > stepBegan && contents.writer == std::this_thread::get_id();
      return !isOfStep && !isLate(contents) && !isInvalid(*storage, contents);
    };
    if (stays(storage->contents()) || storage->goBackTo(stays)) continue;
    if (!isInvalid(*storage, storage->contents())) continue;
    storage->lose(error);
    hasLostContents = true;
  }
}

}  // namespace

std::vector<PendingCheck>& pendingChecks() {
  static auto& checks = *new std::vector<PendingCheck>;
  return checks;
}

void enterStep() { stepBegan = OpNode::created++; }
void leaveStep() { stepBegan = kNever; }

bool mayTakeBackWrites() { return stepBegan != kNever || !pendingChecks().empty(); }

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
  if (layoutOf(earlier) == layoutOf(later)) Storage::of(later).succeed(Storage::of(earlier));
}

bool mayRaiseOnRead() {
  return hasLostContents || !pendingChecks().empty() || !Storage::changed().empty();
}

void rollBackTo(const OpNode& failed, std::span<const OpNode* const> ops,
                const std::string& error) {
  std::unordered_set<const ltc::Node*> tainted{&failed};
  for (const OpNode* op : ops)
    if (std::ranges::any_of(op->operands(), [&](const ltc::Output& operand) {
          return tainted.contains(operand.node);
        }))
      tainted.insert(op);
  int64_t failedAt = failed.sequence;
  std::thread::id thread = failed.thread;
  if (thread == std::this_thread::get_id()) earliestFailure = std::min(earliestFailure, failedAt);
  std::erase_if(pendingChecks(), [&](const PendingCheck& check) {
    return tainted.contains(check.op.get()) ||
           (check.op->sequence > failedAt && check.op->thread == thread);
  });
  takeBack(
      [&](const Storage&, const Contents& each) { return tainted.contains(each.value.node.get()); },
      [&](const Contents& each) { return each.since > failedAt && each.writer == thread; }, error);
}

void rollBackDevice(int ordinal, std::span<const OpNode* const> ops, const std::string& error) {
  if (!ops.empty()) earliestFailure = std::min(earliestFailure, ops[0]->sequence);
  std::erase_if(pendingChecks(),
                [&](const PendingCheck& check) { return check.ordinal == ordinal; });
  takeBack([&](const Storage& storage,
               const Contents& each) { return storage.ordinal == ordinal && !each.isSettled(); },
           [](const Contents&) { return false; }, error);
}

void forgetFailures() { earliestFailure = kNever; }

bool followsFailure(const Storage& storage) {
  return storage.isLost() || storage.firstWritten() > earliestFailure;
}

}  // namespace lazuli::lazy
