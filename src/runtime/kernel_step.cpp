#include <omp.h>

#include "runtime/steps.h"

namespace lazuli::runtime {

Step kernelStep(KernelLaunch launch) {
  return [launch = std::move(launch)](Binding& binding) -> Task {
    // Below this, waking the other threads costs more than they save.
    constexpr int64_t kWorkPerThread = 1 << 16;
    std::vector<Binding::Address> addresses;
    for (auto [slot, offset] : launch.pointers)
      addresses.push_back({slot, offset.evaluate(binding.symbols)});
    int64_t items = launch.items.evaluate(binding.symbols);
    int threads = int(std::min<int64_t>(
        {omp_get_max_threads(), items, launch.work.evaluate(binding.symbols) / kWorkPerThread}));
    return [=, function = launch.function.get(),
            parameters = evaluate(launch.parameters, binding.symbols),
            pointers = std::vector<std::byte*>(addresses.size())](const Frame& frame) mutable {
      for (size_t i = 0; i < addresses.size(); ++i) pointers[i] = addresses[i].in(frame);
      if (threads <= 1) return function(pointers.data(), parameters.data(), 0, items);
      // The whole team, since OpenMP runtimes are slow to change its size.
#pragma omp parallel
      if (int64_t thread = omp_get_thread_num(), count = std::min(threads, omp_get_num_threads());
          thread < count)
        function(pointers.data(), parameters.data(), items * thread / count,
                 items * (thread + 1) / count);
    };
  };
}

}  // namespace lazuli::runtime
