// Binding turns the description of a step into a task, for known sizes and one machine. It chooses
// the method, cuts the work up for the threads, and asks for scratch memory and packed weights.
// A task changes nothing of its own, so many runs can share it.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "runtime/core/packing.h"
#include "runtime/core/plan.h"
#include "runtime/platform/parallel.h"

namespace lazuli::runtime {

/// Generated code that works through the items `[begin, end)`.
using KernelFunction = void(std::byte* const* pointers, const int64_t* parameters, int64_t begin,
                            int64_t end);
/// The code for each of a plan's kernels.
using KernelTable = std::vector<std::shared_ptr<KernelFunction>>;

/// What a run adds to the counters.
struct Statistics {
  int packed = 0;            ///< Preparations that had to be done.
  int winogradDeclined = 0;  ///< Convolutions whose values called for the direct method.
};

class Run;

/// Where the slots are in one run.
struct Frame {
  std::byte* const* slots;
  std::byte* scratch;  ///< Any step may use it, and none may expect it to keep anything.
  /// For each slot that `isBorrowed`, its plain form, even if the slot itself is packed.
  std::byte* const* plainSlots;
  Statistics* statistics;
  const Run* run;
  int64_t item = 0;  ///< Of a chain's batch, for a step that was bound for one.
};

/// All that can fail for lack of resources is done in binding, so that a task fails only if its
/// action `canFail`.
using Task = std::function<void(const Frame&)>;

struct Address {
  std::byte* in(const Frame& frame) const { return frame.slots[slot] + bytes; }
  std::byte* plainIn(const Frame& frame) const { return frame.plainSlots[slot] + bytes; }

  int slot;
  int64_t bytes;
};

template <typename T>
T* elementsAt(const Address& address, const Frame& frame) {
  return reinterpret_cast<T*>(address.in(frame));
}

/// What a step tells the profiler.
struct StepCost {
  void add(const StepCost& part) {
    detail += (detail.empty() ? "" : " and ") + part.detail;
    operations += part.operations;
  }

  std::string detail;
  int64_t operations = 0;
};

/// What a step is bound for, and what it asks of each run.
class Binder {
 public:
  Binder(const Plan& plan, const KernelTable& kernels, const Machine& machine,
         std::span<const int64_t> symbols, bool areWeightsBorrowed)
      : machine(machine),
        plan_(plan),
        kernels_(kernels),
        symbols_(symbols),
        areWeightsBorrowed_(areWeightsBorrowed) {}

  /// Binds with one thread, for one of so many items of a chain's batch.
  Binder forOneOf(int64_t count) const {
    Machine alone = machine;
    alone.threads = 1;
    Binder one(plan_, kernels_, alone, symbols_, areWeightsBorrowed_);
    one.items = count;
    return one;
  }

  int64_t evaluate(Size size) {
    int64_t value = size.evaluate(symbols_);
    if (!size.isConstant()) sizesRead.emplace_back(size, value);
    return value;
  }
  Ints evaluate(const Shape& shape) {
    Ints values;
    for (Size size : shape) values.push_back(evaluate(size));
    return values;
  }
  bool isEmpty(const View& view) { return std::ranges::count(evaluate(view.shape), 0); }
  Address address(const View& view) {
    return {view.slot, evaluate(view.offset) * byteWidth(view.dtype)};
  }
  std::optional<Address> address(const std::optional<View>& view) {
    return view ? std::optional(address(*view)) : std::nullopt;
  }

  KernelFunction* kernel(int number) const { return kernels_[number].get(); }
  size_t slotCount() const { return plan_.slots.size(); }
  bool mayPack(const View& view) const {
    const Slot& slot = plan_.slots[view.slot];
    return slot.kind == Slot::Prepared && plan_.preparations[slot.index].isWeight;
  }
  /// Whether it is a weight, and its plain form is someone else's. Each run has to read all of that
  /// to know whether a packed form still holds, so packing must gain more than this costs.
  bool isBorrowed(const View& view) const {
    return areWeightsBorrowed_ && mayPack(view) &&
           !plan_.preparations[plan_.slots[view.slot].index].subplan;
  }

  void needScratch(size_t bytes) { scratchBytes = std::max(scratchBytes, bytes); }
  /// Gives the number back. `share` of their time is work, and the rest waiting for each other.
  int useThreads(int count, double share = 1) {
    threads = std::max(threads, count);
    busyThreads = count * share;
    return count;
  }

  const Machine machine;
  int64_t items = 1;

  size_t scratchBytes = 0;
  int threads = 1;
  double busyThreads = 1;           ///< On average.
  std::map<int, Packing> packings;  ///< By slot.
  StepCost cost;
  /// The task serves all values of the symbols for which these sizes stay the same.
  std::vector<std::pair<Size, int64_t>> sizesRead;

 private:
  const Plan& plan_;
  const KernelTable& kernels_;
  std::span<const int64_t> symbols_;
  bool areWeightsBorrowed_;
};

}  // namespace lazuli::runtime
