// A run can go on in the background once its checks have passed, while Python traces the next step
// or sends the gradients that are ready. There is at most one such run, and no other runs beside
// it. So no buffer needs to know who still reads it.
#pragma once

#include <condition_variable>
#include <exception>

#include "runtime/run/loaded_plan.h"

namespace lazuli::cpu {

/// How far a run in the background has come.
class Progress : public runtime::RunWatcher {
 public:
  using RunWatcher::RunWatcher;

  void noteSureResults(const runtime::Outputs& outputs) override;
  void noteStepsDone(size_t count) override;
  void finish(runtime::Outputs outputs, std::exception_ptr failure);

  // These throw the run's failure.

  /// Waits until the run cannot fail any more. Only one may ask.
  runtime::Outputs takeResults();
  void waitForSteps(size_t count);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<runtime::Outputs> results_;
  size_t stepsDone_ = 0, leastAwaited_ = SIZE_MAX;
  bool areResultsKnown_ = false, hasEnded_ = false;
  std::exception_ptr failure_;
};

/// Every run holds one. Making it waits for the background.
class RunPermit {
 public:
  RunPermit();
  ~RunPermit();
  RunPermit(const RunPermit&) = delete;
  RunPermit& operator=(const RunPermit&) = delete;

  /// False if another thread is in a run. Then `job` is left as it is. It must not throw.
  bool startInBackground(std::function<void()>& job);
};

void waitForBackground();

}  // namespace lazuli::cpu
