#include "engine/graph_lock.h"

#include <pthread.h>

#include <condition_variable>
#include <utility>

namespace lazuli {

Interpreter interpreter;

namespace {

struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
  uint64_t changes = 0;
  int unlockedRuns = 0, forks = 0;
};

thread_local int lockDepth = 0, ownUnlockedRuns = 0;

void prepareFork();
void noteChange();

Shared& shared() {
  static Shared* instance = [] {
    auto inParent = [] {
      --instance->forks;
      noteChange();
      GraphMutex::unlock();
    };
    auto inChild = [] {
      instance = new Shared{.unlockedRuns = ownUnlockedRuns};
      if (--lockDepth > 0) instance->mutex.lock();
    };
    pthread_atfork(prepareFork, inParent, inChild);
    return new Shared;
  }();
  return *instance;
}

void noteChange() {
  ++shared().changes;
  shared().changed.notify_all();
}

/// Gives up every level of the lock for its lifetime.
class Unlocked {
 public:
  Unlocked() { shared().mutex.unlock(); }
  ~Unlocked() {
    shared().mutex.lock();
    lockDepth = depth_;
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  int depth_ = std::exchange(lockDepth, 0);
};

void waitForChange(bool polls) {
  constexpr std::chrono::milliseconds kPollEvery(100);
  uint64_t seen = shared().changes;
  Unlocked unlocked;
  interpreter.withoutLock([&] {
    if (polls) interpreter.poll();
    std::unique_lock lock(shared().mutex);
    shared().changed.wait_for(lock, kPollEvery, [&] { return shared().changes != seen; });
  });
}

void prepareFork() {
  GraphMutex::lock();
  ++shared().forks;
  // Other threads may be waiting for a backend that itself forks.
  while (ownUnlockedRuns == 0 && shared().unlockedRuns > 0) waitForChange(/*polls=*/false);
}

struct UnlockedRun {
  UnlockedRun() {
    ++shared().unlockedRuns;
    ++ownUnlockedRuns;
  }
  ~UnlockedRun() {
    --shared().unlockedRuns;
    --ownUnlockedRuns;
    noteChange();
  }
  UnlockedRun(const UnlockedRun&) = delete;
  UnlockedRun& operator=(const UnlockedRun&) = delete;
};

}  // namespace

void GraphMutex::lock() {
  if (lockDepth++ == 0) shared().mutex.lock();
}

void GraphMutex::unlock() {
  if (--lockDepth == 0) shared().mutex.unlock();
}

std::unique_lock<GraphMutex> graphLock() {
  static GraphMutex mutex;
  return std::unique_lock(mutex);
}

void runUnlocked(const std::function<void()>& work) {
  auto lock = graphLock();
  waitUntil([] { return shared().forks == 0 || ownUnlockedRuns > 0; });
  UnlockedRun counted;
  Unlocked unlocked;
  interpreter.withoutLock(work);
}

void waitUntil(const std::function<bool()>& isReady) {
  auto lock = graphLock();
  while (!isReady()) waitForChange(/*polls=*/true);
}

}  // namespace lazuli
