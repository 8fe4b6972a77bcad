#include "backends/cpu/overlap_advisor.h"

#include <utility>

#include "observe/timeline.h"
#include "runtime/platform/host.h"

namespace lazuli::cpu {
namespace {

/// In nanoseconds. Waking a thread and being woken by it take a few hundredths of this.
constexpr int64_t kWorthOverlapping = 1'000'000;

}  // namespace

OverlapAdvisor::LatestRun& OverlapAdvisor::latest() {
  thread_local LatestRun run;
  return run;
}

bool OverlapAdvisor::hasSpareCore(int threads) {
  static const int processors = runtime::usableProcessors();
  return threads < processors;
}

void OverlapAdvisor::noteNeed() {
  if (const std::shared_ptr<Facts> facts = std::exchange(latest().facts, nullptr))
    facts->wasLeftAlone = timeline::now() - latest().returnedAt >= kWorthOverlapping;
}

void OverlapAdvisor::noteDuration(int64_t nanoseconds) const {
  facts_->isLong = nanoseconds >= kWorthOverlapping;
}

void OverlapAdvisor::noteReturn() const { latest() = {facts_, timeline::now()}; }

}  // namespace lazuli::cpu
