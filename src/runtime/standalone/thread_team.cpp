#include "runtime/standalone/thread_team.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/platform/host.h"

namespace lazuli::runtime {
namespace {

thread_local ThreadTeam* currentTeam = nullptr;
thread_local bool isWorking = false;

/// Differs between a process and its child, which has none of its threads.
int forkDepth() {
  static int depth = (afterForkInChild([] { ++depth; }), 0);
  return depth;
}

/// Waking a sleeper takes longer than most steps do. Yielding keeps a crowded machine moving.
void waitForChange(const std::atomic<uint32_t>& value, uint32_t old) {
  constexpr int kSpinsBetweenYields = 128;
  constexpr auto kLongestSpin = std::chrono::milliseconds(2);
  for (std::chrono::steady_clock::time_point end;; std::this_thread::yield()) {
    for (int i = 0; i < kSpinsBetweenYields; ++i, pauseInSpin())
      if (value.load(std::memory_order_acquire) != old) return;
    auto now = std::chrono::steady_clock::now();
    if (end == decltype(end)()) end = now + kLongestSpin;
    if (now > end) return value.wait(old, std::memory_order_acquire);
  }
}

}  // namespace

class ThreadTeam::Workers {
 public:
  ~Workers() {
    for (Worker& worker : workers_) {
      assign(worker, {}, 0);
      worker.thread.join();
    }
  }

  void run(int threads, TeamTask task) {
    const int count = std::min(threads, 1 + startWorkers(threads - 1));
    for (int i = 1; i < count; ++i) assign(workers_[i - 1], task, count);
    std::exception_ptr error = attempt(task, 0, count);
    for (int i = 1; i < count; ++i) {
      Worker& worker = workers_[i - 1];
      waitForChange(worker.finished, worker.assigned.load(std::memory_order_relaxed) - 1);
      if (worker.error) error = std::exchange(worker.error, nullptr);
    }
    if (error) std::rethrow_exception(error);
  }

  const int birthDepth = forkDepth();

 private:
  struct Worker {
    alignas(64) std::atomic<uint32_t> assigned = 0;
    TeamTask task;
    int count = 0;  ///< 0 tells it to end.
    alignas(64) std::atomic<uint32_t> finished = 0;
    std::exception_ptr error;
    std::thread thread;
  };

  static std::exception_ptr attempt(TeamTask task, int thread, int count) {
    std::exception_ptr error;
    isWorking = true;
    try {
      task(thread, count);
    } catch (...) {
      error = std::current_exception();
    }
    isWorking = false;
    return error;
  }

  static void assign(Worker& worker, TeamTask task, int count) {
    worker.task = task, worker.count = count;
    ++worker.assigned;
    worker.assigned.notify_one();
  }

  static void serve(Worker* worker, int thread) {
    for (uint32_t done = 0; waitForChange(worker->assigned, done), worker->count;) {
      if (auto error = attempt(worker->task, thread, worker->count)) worker->error = error;
      worker->finished = ++done;
      worker->finished.notify_one();
    }
  }

  int startWorkers(int wanted) {
    while (!isRefused_ && std::ssize(workers_) < wanted) {
      Worker& worker = workers_.emplace_back();
      try {
        worker.thread = std::thread(serve, &worker, int(workers_.size()));
      } catch (const std::exception&) {
        workers_.pop_back();
        isRefused_ = true;
      }
    }
    return int(workers_.size());
  }

  std::deque<Worker> workers_;
  bool isRefused_ = false;
};

ThreadTeam::Scope::Scope(ThreadTeam& team) { currentTeam = &team; }
ThreadTeam::Scope::~Scope() { currentTeam = nullptr; }

ThreadTeam::ThreadTeam() = default;
ThreadTeam::~ThreadTeam() { forgetWorkersOfParent(); }

void ThreadTeam::forgetWorkersOfParent() {
  if (workers_ && workers_->birthDepth != forkDepth()) std::ignore = workers_.release();
}

void ThreadTeam::run(int threads, TeamTask task) {
  forgetWorkersOfParent();
  if (!workers_) workers_ = std::make_unique<Workers>();
  workers_->run(threads, task);
}

void runOnTeam(int /*teamSize*/, int threads, TeamTask task) {
  if (!currentTeam || isWorking) return task(0, 1);
  currentTeam->run(threads, task);
}

bool isInsideTeam() { return isWorking; }

}  // namespace lazuli::runtime
