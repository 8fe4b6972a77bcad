#pragma once

#include <memory>

#include "runtime/platform/team.h"

namespace lazuli::runtime {

/// The workers of one session. They start when they are first needed, spin for a moment after each
/// task, and then sleep.
class ThreadTeam {
 public:
  /// While this lives, `runOnTeam` on this thread uses the team.
  class Scope {
   public:
    explicit Scope(ThreadTeam& team);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  ThreadTeam();
  ~ThreadTeam();

  /// On fewer threads, if the system grants no more. Throws what one of them threw.
  void run(int threads, TeamTask task);

 private:
  class Workers;
  void forgetWorkersOfParent();

  std::unique_ptr<Workers> workers_;
};

}  // namespace lazuli::runtime
