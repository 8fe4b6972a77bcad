#include "observe/timeline.h"

#include <mutex>
#include <utility>

#include "support/error.h"

namespace lazuli::timeline {
namespace {

std::atomic<bool> recording;
std::mutex mutex;
auto& intervals = *new std::vector<Interval>;

}  // namespace

std::atomic<void (*)(const Interval&)> observer;

bool isRecording() { return recording || observer; }

void start() { require(!recording.exchange(true), "another profile is being recorded"); }

std::vector<Interval> stop() {
  std::lock_guard lock(mutex);
  recording = false;
  return std::exchange(intervals, {});
}

void add(Interval interval) {
  if (auto* observe = observer.load()) observe(interval);
  std::lock_guard lock(mutex);
  if (recording) intervals.push_back(std::move(interval));
}

}  // namespace lazuli::timeline
