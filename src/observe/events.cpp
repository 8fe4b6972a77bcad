#include "observe/events.h"

#include <map>
#include <mutex>

namespace lazuli {
namespace {

std::mutex mutex;
auto& counts = *new std::map<Event, int64_t>;

}  // namespace

void logEvent(Event event) {
  std::lock_guard lock(mutex);
  ++counts[std::move(event)];
}

std::vector<std::pair<Event, int64_t>> loggedEvents() {
  std::lock_guard lock(mutex);
  return {counts.begin(), counts.end()};
}

void clearEvents() {
  std::lock_guard lock(mutex);
  counts.clear();
}

}  // namespace lazuli
