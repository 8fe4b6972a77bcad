#include "runtime/core/bound_kernel.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {

Task bindStep(const KernelLaunch& launch, Binder& binder) {
  const Machine& machine = binder.machine;
  int64_t items = binder.evaluate(launch.items);
  if (items == 0) return bindStep(InPlace(), binder);
  const int threads = threadsFor(machine, items, binder.evaluate(launch.work));
  binder.useThreads(threads, busyShare(items, threads));
  return [machine, items, threads, kernel = BoundKernel(launch, binder)](const Frame& frame) {
    KernelCall call = kernel.in(frame);
    parallelFor(machine, threads, items,
                [&](int, int64_t begin, int64_t end) { call(begin, end); });
  };
}

}  // namespace lazuli::runtime
