#include "runtime/bound_kernel.h"

namespace lazuli::runtime {

Step kernelStep(KernelLaunch launch) {
  return [launch = std::move(launch)](Binding& binding) -> Task {
    int64_t items = launch.items.evaluate(binding.symbols);
    return [items, threads = threadsFor(items, launch.work.evaluate(binding.symbols)),
            kernel = BoundKernel(launch, binding)](const Frame& frame) mutable {
      kernel.enter(frame);
      shareOut(threads, items, [&](int, int64_t begin, int64_t end) { kernel(begin, end); });
    };
  };
}

}  // namespace lazuli::runtime
