#pragma once

#include "runtime/run/loaded_plan.h"

namespace lazuli::runtime {

/// One run of a plan. It owns all that changes meanwhile.
class Run {
 public:
  Run(const LoadedPlan& loaded, const BoundPlan& bound, std::span<const Input> inputs,
      const RunContext& context);

  Outputs perform() &&;

  /// For a step that runs the body of a branch or a loop.
  Outputs runSubplan(int number, std::span<const Input> inputs) const;

 private:
  bool gainsFromAllocatingLate() const;
  void performInArena();
  void performAllocatingLate();
  void performSteps(const std::function<void(size_t)>& performStep);
  void locate(int number);
  void perform(size_t step, std::byte* scratch);
  Frame frameWith(std::byte* scratch) const;

  const LoadedPlan& loaded_;
  const Plan& plan_;
  const BoundPlan& bound_;
  std::span<const Input> inputs_;
  const RunContext& context_;

  Outputs outputs_;
  std::vector<std::byte*> addresses_, plainAddresses_;  // by slot
  std::vector<std::shared_ptr<std::byte>> held_;
  /// The first step that overwrites an input for good.
  size_t pointOfNoReturn_;
  /// Of the inputs that such steps overwrite.
  std::vector<std::span<std::byte>> overwritten_;
};

}  // namespace lazuli::runtime
