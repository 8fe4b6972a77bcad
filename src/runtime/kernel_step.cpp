#include "runtime/steps.h"
#include "runtime/typed_step.h"

namespace lazuli::runtime {

Step kernelStep(KernelLaunch launch) {
  return [launch = std::move(launch)](Binding& binding) -> Task {
    std::vector<Binding::Address> addresses;
    for (auto [slot, offset] : launch.pointers)
      addresses.push_back({slot, offset.evaluate(binding.symbols)});
    int64_t items = launch.items.evaluate(binding.symbols);
    return [=, threads = threadsFor(items, launch.work.evaluate(binding.symbols)),
            function = launch.function.get(),
            parameters = evaluate(launch.parameters, binding.symbols),
            pointers = std::vector<std::byte*>(addresses.size())](const Frame& frame) mutable {
      for (size_t i = 0; i < addresses.size(); ++i) pointers[i] = addresses[i].in(frame);
      shareOut(threads, items, [&](int, int64_t begin, int64_t end) {
        function(pointers.data(), parameters.data(), begin, end);
      });
    };
  };
}

}  // namespace lazuli::runtime
