#include "lazy/pending_work.h"

#include <pthread.h>

#include "lazy/storage.h"

namespace lazuli::lazy {
namespace {

thread_local PendingWork* currentWork = nullptr;

std::vector<std::shared_ptr<PendingWork>>& registry() {
  static auto* works = [] {
    // A child has only the thread that forked.
    pthread_atfork(nullptr, nullptr, [] {
      for (const auto& work : registry()) work->isRunning = false;
    });
    return new std::vector<std::shared_ptr<PendingWork>>;
  }();
  std::erase_if(*works, [](const auto& work) {
    return work->isAbandoned && !work->isRunning && work->changed.empty() && work->checks.empty() &&
           work->failures.empty();
  });
  return *works;
}

struct ThreadsWork {
  ThreadsWork() { registry().push_back(work); }
  ~ThreadsWork() { work->isAbandoned = true; }
  ThreadsWork(const ThreadsWork&) = delete;
  ThreadsWork& operator=(const ThreadsWork&) = delete;

  std::shared_ptr<PendingWork> work = std::make_shared<PendingWork>();
};

}  // namespace

void Failure::raise() {
  isRaised = true;
  TORCH_CHECK_INDEX(!aboutIndex, message);
  TORCH_CHECK(false, message);
}

PendingWork& PendingWork::current() {
  if (currentWork) return *currentWork;
  thread_local ThreadsWork own;
  return *(currentWork = own.work.get());
}

std::vector<std::shared_ptr<PendingWork>> PendingWork::all() { return registry(); }

std::vector<std::shared_ptr<Storage>> PendingWork::changedStorages() const {
  std::vector<std::shared_ptr<Storage>> storages;
  for (auto [id, storage] : changed)
    if (auto held = storage->weak_from_this().lock()) storages.push_back(std::move(held));
  return storages;
}

Running::Running(PendingWork& work) : work_(work), outer_(std::exchange(currentWork, &work)) {
  work.isRunning = true;
}

Running::~Running() {
  work_.isRunning = false;
  currentWork = outer_;
}

}  // namespace lazuli::lazy
