#include "backends/pjrt/run_queue.h"

#include "observe/counters.h"

namespace lazuli::pjrt {
namespace {

struct Watcher {
  const Client& client;
  std::promise<int64_t> end;
};

void noteEnd(PJRT_Error* error, void* given) {
  std::unique_ptr<Watcher> watcher(static_cast<Watcher*>(given));
  watcher->client.destroy(error);
  watcher->end.set_value(timeline::now());
}

}  // namespace

void RunQueue::add(PJRT_Event* completion, int64_t begin) {
  auto* watcher = new Watcher{*client_};
  Run run{client_->own(completion), begin, watcher->end.get_future()};
  LAZULI_PJRT(*client_, Event_OnReady, .event = completion, .callback = noteEnd,
              .user_arg = watcher);
  runs_.push_back(std::move(run));
}

void RunQueue::shortenTo(size_t length) {
  auto hasEnded = [](const Run& run) {
    return run.end.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  while (!runs_.empty() && client_->isInOwnProcess() &&
         (runs_.size() > length || hasEnded(runs_.front()))) {
    Run run = std::move(runs_.front());
    runs_.pop_front();
    int64_t end = std::max(run.end.get(), lastEnd_);
    count("DeviceMicroseconds", (end - std::max(run.begin, std::exchange(lastEnd_, end))) / 1000);
    LAZULI_PJRT(*client_, Event_Await, .event = run.completion.get());
  }
}

}  // namespace lazuli::pjrt
