#include "backends/cpu/background.h"

#include <cfenv>
#include <cstdlib>
#include <thread>
#include <utility>

#include "runtime/platform/host.h"

namespace lazuli::cpu {
namespace {

/// The thread stays, and so keeps its team of workers.
struct Background {
  std::unique_lock<std::mutex> lockWhenIdle() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return !job; });
    return lock;
  }

  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex);;) {
      changed.wait(lock, [&] { return bool(job); });
      lock.unlock();
      std::fesetenv(&environment);
      job();
      lock.lock();
      job = nullptr;
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> job;
  std::fenv_t environment;  // of the caller, which may flush denormals
  int permits = 0;
  bool hasThread = false;
};

/// Never destroyed, as its thread outlives `main`.
Background& background() {
  static Background* instance = [] {
    runtime::beforeFork(waitForBackground);
    runtime::afterForkInChild([] { instance = new Background; });
    return new Background;
  }();
  return *instance;
}

}  // namespace

void Progress::noteSureResults(const runtime::Outputs& outputs) {
  std::lock_guard lock(mutex_);
  results_ = outputs;
  areResultsKnown_ = true;
  changed_.notify_all();
}

void Progress::noteStepsDone(size_t count) {
  std::lock_guard lock(mutex_);
  stepsDone_ = count;
  if (count < leastAwaited_) return;
  leastAwaited_ = SIZE_MAX;
  changed_.notify_all();
}

void Progress::finish(runtime::Outputs outputs, std::exception_ptr failure) {
  std::lock_guard lock(mutex_);
  if (!areResultsKnown_ && !failure) results_ = std::move(outputs);
  failure_ = std::move(failure);
  hasEnded_ = true;
  changed_.notify_all();
}

runtime::Outputs Progress::takeResults() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return results_ || hasEnded_; });
  if (!results_) std::rethrow_exception(failure_);
  return *std::exchange(results_, {});
}

void Progress::waitForSteps(size_t count) {
  std::unique_lock lock(mutex_);
  while (stepsDone_ < count && !hasEnded_) {
    leastAwaited_ = std::min(leastAwaited_, count);
    changed_.wait(lock);
  }
  if (failure_) std::rethrow_exception(failure_);
}

RunPermit::RunPermit() {
  auto lock = background().lockWhenIdle();
  ++background().permits;
}

RunPermit::~RunPermit() {
  std::lock_guard lock(background().mutex);
  --background().permits;
}

bool RunPermit::startInBackground(std::function<void()>& job) {
  Background& state = background();
  std::lock_guard lock(state.mutex);
  if (state.permits != 1) return false;
  if (!state.hasThread) {
    std::thread([&state] { state.serve(); }).detach();
    std::atexit(waitForBackground);
    state.hasThread = true;
  }
  std::fegetenv(&state.environment);
  state.job = std::move(job);
  state.changed.notify_all();
  return true;
}

void waitForBackground() { background().lockWhenIdle(); }

}  // namespace lazuli::cpu
