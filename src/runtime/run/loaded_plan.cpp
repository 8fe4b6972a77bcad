#include "runtime/run/loaded_plan.h"

#include "runtime/run/run.h"

namespace lazuli::runtime {

LoadedPlan::LoadedPlan(Plan plan, KernelTable kernels)
    : LoadedPlan(std::make_shared<const Plan>(std::move(plan)),
                 std::make_shared<const KernelTable>(std::move(kernels))) {}

LoadedPlan::LoadedPlan(std::shared_ptr<const Plan> plan, std::shared_ptr<const KernelTable> kernels)
    : plan_(std::move(plan)), kernels_(std::move(kernels)) {
  for (const Plan& subplan : plan_->subplans)
    subplans_.emplace_back(new LoadedPlan(std::shared_ptr<const Plan>(plan_, &subplan), kernels_));
  for (size_t i = 0; i < plan_->steps.size(); ++i)
    if (canFail(plan_->steps[i].action)) firstSureStep_ = i + 1;
}

std::shared_ptr<const BoundPlan> LoadedPlan::boundFor(const RunContext& context,
                                                      bool areWeightsBorrowed) const {
  const Machine& machine = context.machine;
  Hash key;
  for (int64_t symbol : context.symbols) key.add(symbol);
  key.add(uint64_t(machine.isa)).add(machine.threads).add(machine.privateCacheBytes);
  key.add(areWeightsBorrowed);
  std::unique_lock lock(mutex_);
  if (const auto* known = bound_.find(key)) return *known;
  std::shared_ptr<const BoundPlan> earlier = latest_;
  lock.unlock();
  auto bound = std::make_shared<const BoundPlan>(*plan_, *kernels_, machine, context.symbols,
                                                 areWeightsBorrowed, earlier.get());
  lock.lock();
  return latest_ = bound_.insert(key, bound);
}

Outputs LoadedPlan::run(std::span<const Input> inputs, const RunContext& context) const {
  auto isBorrowed = [&](const Preparation& each) {
    return inputs[each.inputs[0]].buffer->isBorrowed();
  };
  bool areWeightsBorrowed =
      !plan_->preparations.empty() && std::ranges::all_of(plan_->preparations, isBorrowed);
  std::shared_ptr<const BoundPlan> bound = boundFor(context, areWeightsBorrowed);
  return Run(*this, *bound, inputs, context).perform();
}

}  // namespace lazuli::runtime
