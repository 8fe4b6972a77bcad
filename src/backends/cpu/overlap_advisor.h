#pragma once

#include <atomic>
#include <memory>

namespace lazuli::cpu {

/// Learns whether the runs of one graph are worth the trip to the background: they are long, and
/// the caller does not need them to end at once. It affects no result.
class OverlapAdvisor {
 public:
  /// Without a core for it, the caller would hold up the run's threads.
  static bool hasSpareCore(int threads);
  /// This thread cannot go on before its latest run has ended.
  static void noteNeed();

  bool advisesOverlap() const { return facts_->isLong && facts_->wasLeftAlone; }
  void noteDuration(int64_t nanoseconds) const;
  /// A run has returned to this thread.
  void noteReturn() const;

 private:
  struct Facts {
    std::atomic<bool> isLong = false, wasLeftAlone = false;
  };
  struct LatestRun {
    std::shared_ptr<Facts> facts;
    int64_t returnedAt;
  };
  static LatestRun& latest();

  std::shared_ptr<Facts> facts_ = std::make_shared<Facts>();
};

}  // namespace lazuli::cpu
