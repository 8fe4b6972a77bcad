#include "observe/op_log.h"

#include <map>
#include <mutex>

#include "observe/timeline.h"

namespace lazuli::op_log {
namespace {

std::mutex totalsMutex;
auto& totals = *new std::map<Use, Total>;

void addKernel(const timeline::Interval& interval) {
  if (interval.isStep)
    add({interval.name.substr(0, interval.name.find(' '))}, {0, interval.end - interval.begin});
}

}  // namespace

void start() { timeline::observer = addKernel; }

bool isOn() { return timeline::observer == addKernel; }

void add(Use use, Total amount) {
  if (!isOn()) return;
  std::lock_guard lock(totalsMutex);
  Total& total = totals[std::move(use)];
  total.calls += amount.calls;
  total.nanoseconds += amount.nanoseconds;
}

std::vector<std::pair<Use, Total>> stop() {
  timeline::observer = nullptr;
  std::lock_guard lock(totalsMutex);
  std::vector<std::pair<Use, Total>> all(totals.begin(), totals.end());
  totals.clear();
  return all;
}

}  // namespace lazuli::op_log
