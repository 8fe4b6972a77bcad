#include <utility>

#include "runtime/core/bound_kernel.h"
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

/// One item of a link. Its frame has two spare slots after the plan's, and scratch of its own.
using LinkTask = std::function<void(std::byte** slots, const Frame& frame)>;

LinkTask bindLink(const KernelLaunch& launch, Binder& binder) {
  return [kernel = BoundKernel(launch, binder),
          items = binder.evaluate(launch.items) / binder.items](std::byte**, const Frame& frame) {
    kernel.in(frame)(frame.item * items, (frame.item + 1) * items);
  };
}

LinkTask bindLink(const Matmul& link, Binder& binder) {
  const BoundMatmul matmul(link, binder, 1);
  binder.needScratch(matmul.scratchBytesPerThread());
  binder.cost = matmul.cost();
  return
      [matmul](std::byte**, const Frame& frame) { matmul.run(frame, frame.item, frame.scratch); };
}

/// It is bound for one image, which it finds in the spare slots.
LinkTask bindLink(Convolution conv, Binder& binder) {
  struct Images {
    Address first;
    int64_t bytes;
  };
  const int spare = int(binder.slotCount());
  auto takeOne = [&](View& view, int slot) {
    const Address first = binder.address(view);
    view.slot = slot, view.offset = 0, view.shape[0] = 1;
    return Images{first, binder.evaluate(numel(view.shape)) * byteWidth(view.dtype)};
  };
  const Images input = takeOne(conv.input, spare), output = takeOne(conv.output, spare + 1);
  const Task task = bindStep(conv, binder);
  binder.cost.operations *= binder.items;
  return [=](std::byte** slots, const Frame& frame) {
    slots[spare] = input.first.in(frame) + frame.item * input.bytes;
    slots[spare + 1] = output.first.in(frame) + frame.item * output.bytes;
    task(frame);
  };
}

/// Each thread takes whole items through all links. An inner slot is moved for each item, so that
/// the item's share of it falls on the thread's scratch memory.
Task bindItemByItem(const Chain& chain, Binder& binder, int64_t batch) {
  std::vector<LinkTask> links;
  size_t threadBytes = 0;
  for (const auto& link : chain.links) {
    Binder own = binder.forOneOf(batch);
    links.push_back(std::visit([&](const auto& each) { return bindLink(each, own); }, link));
    threadBytes = std::max(threadBytes, aligned(own.scratchBytes));
    if (own.cost.operations) binder.cost.add(own.cost);
    binder.packings.merge(own.packings);
    binder.sizesRead.insert(binder.sizesRead.end(), own.sizesRead.begin(), own.sizesRead.end());
  }
  if (std::holds_alternative<Convolution>(chain.links[0]))
    binder.cost.detail += std::format(", for each of {} images", batch);
  std::vector<InnerSlot> inner = placeInnerSlots(chain, binder, batch, threadBytes);
  const Machine& machine = binder.machine;
  const int threads = threadsFor(machine, batch, binder.cost.operations / 16);
  binder.useThreads(threads, busyShare(batch, threads));
  size_t table =
      std::exchange(threadBytes, threadBytes + aligned((binder.slotCount() + 2) * sizeof(void*)));
  binder.needScratch(threadBytes * threads);
  return [=, used = chain.slots](const Frame& frame) {
    parallelForStealing(machine, threads, batch, [&](int thread, int64_t item) {
      std::byte* scratch = frame.scratch + thread * threadBytes;
      auto** slots = reinterpret_cast<std::byte**>(scratch + table);
      for (int slot : used) slots[slot] = frame.slots[slot];
      for (auto [slot, offset, bytes] : inner) slots[slot] = scratch + offset - item * bytes;
      const Frame moved{slots, scratch, frame.plainSlots, frame.statistics, frame.run, item};
      for (const LinkTask& link : links) link(slots, moved);
    });
  };
}

Task bindWhole(const Matmul& matmul, Binder& binder) {
  return bindStep(MatmulGroup{{matmul}}, binder);
}
Task bindWhole(const KernelLaunch& launch, Binder& binder) { return bindStep(launch, binder); }
Task bindWhole(const Convolution& conv, Binder& binder) {
  const Task empty = bindIfEmpty(conv, binder);
  return empty ? empty : bindStep(conv, binder);
}

/// For a batch that would leave threads idle: all threads work on each link in turn.
Task bindLinkByLink(const Chain& chain, Binder& binder) {
  std::vector<Task> tasks;
  StepCost total;
  for (const auto& link : chain.links) {
    tasks.push_back(std::visit([&](const auto& each) { return bindWhole(each, binder); }, link));
    if (binder.cost.operations) total.add(std::exchange(binder.cost, {}));
  }
  binder.cost = total;
  size_t end = aligned(binder.scratchBytes);
  std::vector<InnerSlot> inner = placeInnerSlots(chain, binder, 1, end);
  binder.needScratch(end + binder.slotCount() * sizeof(void*));
  return [=, used = chain.slots](const Frame& frame) {
    auto** slots = reinterpret_cast<std::byte**>(frame.scratch + end);
    for (int slot : used) slots[slot] = frame.slots[slot];
    for (const InnerSlot& each : inner) slots[each.slot] = frame.scratch + each.offset;
    for (const Task& task : tasks)
      task({slots, frame.scratch, frame.plainSlots, frame.statistics, frame.run});
  };
}

}  // namespace

Task bindStep(const Chain& chain, Binder& binder) {
  int64_t batch = binder.evaluate(chain.batch);
  bool hasEmpty = std::ranges::any_of(chain.links, [&](const auto& link) {
    const auto* matmul = std::get_if<Matmul>(&link);
    const auto* conv = std::get_if<Convolution>(&link);
    return conv ? binder.isEmpty(conv->output) : matmul && isEmpty(*matmul, binder);
  });
  return balancesWell(binder.machine, batch) && !hasEmpty ? bindItemByItem(chain, binder, batch)
                                                          : bindLinkByLink(chain, binder);
}

}  // namespace lazuli::runtime
