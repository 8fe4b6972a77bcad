#include "runtime/platform/team.h"

#include <omp.h>

#include <algorithm>
#include <chrono>

#include "runtime/openmp/forks.h"
#include "runtime/platform/host.h"

namespace lazuli::runtime {
namespace {

/// After a pause, Linux may wake a worker on its caller's core, and leave both there for many runs
/// while another core is idle.
void avoidSharing(int callersProcessor) {
  constexpr auto kBetweenMoves = std::chrono::milliseconds(20);
  thread_local std::chrono::steady_clock::time_point lastMove;
  if (currentProcessor() != callersProcessor) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - lastMove < kBetweenMoves) return;
  lastMove = now;
  leaveProcessor(callersProcessor);
}

}  // namespace

void runOnTeam(int teamSize, int threads, TeamTask task) {
  const int processor = currentProcessor();
  // The whole team, since OpenMP runtimes are slow to change its size.
#pragma omp parallel num_threads(teamSize)
  if (int thread = omp_get_thread_num(), count = std::min(threads, omp_get_num_threads());
      thread < count) {
    if (thread > 0) avoidSharing(processor);
    task(thread, count);
  }
}

bool isInsideTeam() { return omp_in_parallel(); }

void dismissWorkersBeforeForks() {
  beforeFork([] { omp_pause_resource_all(omp_pause_soft); });
}

}  // namespace lazuli::runtime
