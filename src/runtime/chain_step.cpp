#include "runtime/bound_matmul.h"
#include "runtime/memory.h"

namespace lazuli::runtime {
namespace {

/// One thread's view of the chain. An inner slot is moved for each item, so that the item's share
/// of it falls on the thread's scratch memory.
struct Worker {
  std::vector<std::byte*> slots;
  std::vector<BoundKernel> kernels;
};

}  // namespace

Step chainStep(Chain chain) {
  return [chain = std::move(chain)](Binding& binding) -> Task {
    int64_t batch = chain.batch.evaluate(binding.symbols), operations = 0;
    std::vector<std::variant<BoundMatmul, int64_t>> links;  // or a kernel's items for each of ours
    Worker worker{std::vector<std::byte*>(chain.slotCount)};
    size_t threadBytes = 0;
    for (const auto& link : chain.links) {
      if (const auto* launch = std::get_if<KernelLaunch>(&link)) {
        worker.kernels.emplace_back(*launch, binding);
        links.emplace_back(launch->items.evaluate(binding.symbols) / batch);
        continue;
      }
      BoundMatmul matmul(std::get<Matmul>(link), binding, 1);
      threadBytes = std::max(threadBytes, matmul.scratchBytesPerThread());
      if (!operations) binding.cost = matmul.cost();
      operations += matmul.cost().operations;
      links.emplace_back(std::move(matmul));
    }
    binding.cost.operations = operations;

    struct Inner {
      int slot;
      size_t offset, bytes;
    };
    std::vector<Inner> inner;
    for (auto [slot, bytes] : chain.inner) {
      inner.push_back({slot, threadBytes, size_t(bytes.evaluate(binding.symbols) / batch)});
      threadBytes += (inner.back().bytes / kAlignment + 1) * kAlignment;
    }
    int threads = threadsFor(batch, operations / 16);
    binding.needScratch(threadBytes * threads);

    return [=, used = chain.slots,
            workers = std::vector(threads, worker)](const Frame& frame) mutable {
      takeTurns(threads, batch, [&](int thread, int64_t item) {
        Worker& own = workers[thread];
        Frame moved{own.slots.data(), frame.scratch + thread * threadBytes};
        for (int slot : used) own.slots[slot] = frame.slots[slot];
        for (auto [slot, offset, bytes] : inner)
          own.slots[slot] = moved.scratch + offset - item * bytes;
        for (auto kernel = own.kernels.begin(); const auto& link : links) {
          if (const auto* items = std::get_if<int64_t>(&link)) {
            kernel->enter(moved);
            (*kernel++)(item** items, (item + 1) * *items);
          } else {
            std::get<BoundMatmul>(link).run(moved, item, moved.scratch);
          }
        }
      });
    };
  };
}

}  // namespace lazuli::runtime
