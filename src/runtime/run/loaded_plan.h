#pragma once

#include "runtime/core/host_buffer.h"
#include "runtime/run/bound_plan.h"
#include "support/lru_cache.h"

namespace lazuli::runtime {

struct Input {
  std::shared_ptr<HostBuffer> buffer;  ///< Null for a scalar.
  std::byte* scalar = nullptr;
};

using Outputs = std::vector<std::shared_ptr<HostBuffer>>;

/// Hears how far a run has come, on the run's own thread.
class RunWatcher {
 public:
  explicit RunWatcher(bool wantsResultsEarly) : wantsResultsEarly(wantsResultsEarly) {}
  virtual ~RunWatcher() = default;

  /// All checks have passed, and these have their memory. A run that takes its memory step by step
  /// never says so.
  virtual void noteSureResults(const Outputs& outputs) = 0;
  virtual void noteStepsDone(size_t count) = 0;

  /// Then a run takes all its memory first, even if that is more.
  const bool wantsResultsEarly;
};

/// What a run shares with those of its subplans.
struct RunContext {
  Machine machine;
  std::span<const int64_t> symbols;
  Statistics& statistics;
  /// Called between steps, until an input has been overwritten for good. It may throw.
  void (*poll)() = nullptr;
  bool isTimed = true;  ///< The body of a loop counts as part of the step that runs it.
  RunWatcher* watcher = nullptr;

  /// For a subplan, whose steps and results are not the run's.
  RunContext unwatched() const { return {machine, symbols, statistics, poll, isTimed}; }
};

/// A plan with the code of its kernels. Any number of threads may run it at once.
class LoadedPlan {
 public:
  LoadedPlan(Plan plan, KernelTable kernels);

  /// If this throws, no input has been changed.
  Outputs run(std::span<const Input> inputs, const RunContext& context) const;

  const Plan& plan() const { return *plan_; }
  /// From this one on, no step can fail.
  size_t firstSureStep() const { return firstSureStep_; }
  const LoadedPlan& subplan(int number) const { return *subplans_[number]; }

 private:
  static constexpr size_t kBindingsKept = 64;

  LoadedPlan(std::shared_ptr<const Plan> plan, std::shared_ptr<const KernelTable> kernels);
  std::shared_ptr<const BoundPlan> boundFor(const RunContext& context,
                                            bool areWeightsBorrowed) const;

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<const KernelTable> kernels_;
  std::vector<std::unique_ptr<LoadedPlan>> subplans_;
  size_t firstSureStep_ = 0;

  mutable std::mutex mutex_;  // guards these two
  mutable LruCache<std::shared_ptr<const BoundPlan>> bound_{kBindingsKept};
  mutable std::shared_ptr<const BoundPlan> latest_;
};

}  // namespace lazuli::runtime
