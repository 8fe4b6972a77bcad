// Each thread traces a graph of its own, so that requests neither mix their ops nor share their
// errors. A storage belongs to the work that changed it, until that has run. A thread that needs
// another's storage runs that thread's work first (`claim`, in `executor.h`).
//
// Hold `graphLock()` to use any of this.

#pragma once

#include <atomic>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace lazuli::lazy {

struct OpNode;
class Recorder;
class Storage;

/// An op that can fail a run. It runs at the next cut even if nothing uses its results.
struct PendingCheck {
  std::shared_ptr<const OpNode> op;
  int ordinal;
};

/// Why a graph did not run.
struct Failure {
  [[noreturn]] void raise();

  std::string message;
  bool aboutIndex = false;
  /// Then its own thread must hear of it, even if another has.
  bool tookBackWrites = false;
  bool isRaised = false;
};

/// What one thread has traced and not yet run.
struct PendingWork : std::enable_shared_from_this<PendingWork> {
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  /// This thread's, or the one that it is running for another thread.
  static PendingWork& current();
  /// Those of living threads, and those that ended threads have left unfinished.
  static std::vector<std::shared_ptr<PendingWork>> all();

  /// From the oldest, the storages whose contents are not settled or may yet be taken back.
  std::vector<std::shared_ptr<Storage>> changedStorages() const;
  void endLease() { lease = std::make_shared<const PendingWork*>(this); }

  std::map<int64_t, Storage*> changed;  ///< By their ids.
  std::vector<PendingCheck> checks;
  /// Those that its thread has not heard of, by their place in the program.
  std::map<int64_t, std::shared_ptr<Failure>> failures;
  /// Lives until the work has run. Data that the work may read remembers it.
  std::shared_ptr<const PendingWork*> lease = std::make_shared<const PendingWork*>(this);

  Recorder* recorder = nullptr;  ///< While a captured function is traced.

  std::atomic<int64_t> ops = 0;
  size_t uploadedBytes = 0;
  /// Sequence numbers of nodes.
  int64_t stepBegan = kNever, earliestFailure = kNever;
  bool isRunning = false;
  std::atomic<bool> isAbandoned = false;  ///< Its thread has ended.
};

/// Makes `work` the current one, and marks it as running, for its own lifetime.
class Running {
 public:
  explicit Running(PendingWork& work);
  ~Running();
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

 private:
  PendingWork &work_, *outer_;
};

}  // namespace lazuli::lazy
