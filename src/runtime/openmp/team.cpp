#include "runtime/platform/team.h"

#include <omp.h>

#include <algorithm>

#include "runtime/openmp/forks.h"
#include "runtime/platform/host.h"

namespace lazuli::runtime {

void runOnTeam(int teamSize, int threads, TeamTask task) {
  // The whole team, since OpenMP runtimes are slow to change its size.
#pragma omp parallel num_threads(teamSize)
  if (int thread = omp_get_thread_num(), count = std::min(threads, omp_get_num_threads());
      thread < count)
    task(thread, count);
}

bool isInsideTeam() { return omp_in_parallel(); }

void dismissWorkersBeforeForks() {
  beforeFork([] { omp_pause_resource_all(omp_pause_soft); });
}

}  // namespace lazuli::runtime
