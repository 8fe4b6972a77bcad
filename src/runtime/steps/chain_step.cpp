#include <utility>

#include "runtime/gemm/bound_matmul.h"
#include "runtime/platform/memory.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

/// The place of a chain's inner slot in scratch memory.
struct InnerSlot {
  int slot;
  size_t offset, bytes;
};

/// Lays out one of `shares` parts of each inner slot from `end`, which it advances.
std::vector<InnerSlot> placeInnerSlots(const Chain& chain, Binder& binder, int64_t shares,
                                       size_t& end) {
  std::vector<InnerSlot> inner;
  for (auto [slot, bytes] : chain.inner) {
    inner.push_back({slot, end, size_t(binder.evaluate(bytes) / shares)});
    end += aligned(inner.back().bytes + 1);
  }
  return inner;
}

/// Each thread takes whole items through all links. An inner slot is moved for each item, so that
/// the item's share of it falls on the thread's scratch memory.
Task bindItemByItem(const Chain& chain, Binder& binder, int64_t batch) {
  struct KernelLink {
    BoundKernel kernel;
    int64_t items;  // for each of the chain's
  };
  std::vector<std::variant<BoundMatmul, KernelLink>> links;
  size_t threadBytes = 0;
  int64_t operations = 0;
  for (const auto& link : chain.links) {
    if (const auto* launch = std::get_if<KernelLaunch>(&link)) {
      links.emplace_back(KernelLink{{*launch, binder}, binder.evaluate(launch->items) / batch});
      continue;
    }
    BoundMatmul matmul(std::get<Matmul>(link), binder, 1);
    threadBytes = std::max(threadBytes, matmul.scratchBytesPerThread());
    if (!operations) binder.cost = matmul.cost();
    operations += matmul.cost().operations;
    links.emplace_back(std::move(matmul));
  }
  binder.cost.operations = operations;
  std::vector<InnerSlot> inner = placeInnerSlots(chain, binder, batch, threadBytes);
  const Machine& machine = binder.machine;
  int threads = binder.useThreads(threadsFor(machine, batch, operations / 16));
  size_t table =
      std::exchange(threadBytes, threadBytes + aligned(binder.slotCount() * sizeof(void*)));
  binder.needScratch(threadBytes * threads);
  return [=, used = chain.slots](const Frame& frame) {
    parallelForStealing(machine, threads, batch, [&](int thread, int64_t item) {
      std::byte* scratch = frame.scratch + thread * threadBytes;
      auto** slots = reinterpret_cast<std::byte**>(scratch + table);
      for (int slot : used) slots[slot] = frame.slots[slot];
      for (auto [slot, offset, bytes] : inner) slots[slot] = scratch + offset - item * bytes;
      Frame moved{slots, scratch};
      for (const auto& link : links) {
        if (const auto* each = std::get_if<KernelLink>(&link))
          each->kernel.in(moved)(item * each->items, (item + 1) * each->items);
        else
          std::get<BoundMatmul>(link).run(moved, item, scratch);
      }
    });
  };
}

/// For a batch that would leave threads idle: all threads work on each link in turn.
Task bindLinkByLink(const Chain& chain, Binder& binder) {
  std::vector<Task> tasks;
  for (const auto& link : chain.links) {
    const auto* matmul = std::get_if<Matmul>(&link);
    tasks.push_back(matmul ? bindStep(MatmulGroup{{*matmul}}, binder)
                           : bindStep(std::get<KernelLaunch>(link), binder));
  }
  size_t end = aligned(binder.scratchBytes);
  std::vector<InnerSlot> inner = placeInnerSlots(chain, binder, 1, end);
  binder.needScratch(end + binder.slotCount() * sizeof(void*));
  return [=, used = chain.slots](const Frame& frame) {
    auto** slots = reinterpret_cast<std::byte**>(frame.scratch + end);
    for (int slot : used) slots[slot] = frame.slots[slot];
    for (const InnerSlot& each : inner) slots[each.slot] = frame.scratch + each.offset;
    for (const Task& task : tasks) task({slots, frame.scratch});
  };
}

}  // namespace

Task bindStep(const Chain& chain, Binder& binder) {
  int64_t batch = binder.evaluate(chain.batch);
  bool hasEmpty = std::ranges::any_of(chain.links, [&](const auto& link) {
    const auto* matmul = std::get_if<Matmul>(&link);
    return matmul && isEmpty(*matmul, binder);
  });
  return balancesWell(binder.machine, batch) && !hasEmpty ? bindItemByItem(chain, binder, batch)
                                                          : bindLinkByLink(chain, binder);
}

}  // namespace lazuli::runtime
