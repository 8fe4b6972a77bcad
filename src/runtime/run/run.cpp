#include "runtime/run/run.h"

#include "observe/timeline.h"
#include "runtime/run/preparer.h"

namespace lazuli::runtime {

Run::Run(const LoadedPlan& loaded, const BoundPlan& bound, std::span<const Input> inputs,
         const RunContext& context)
    : loaded_(loaded),
      plan_(loaded.plan()),
      bound_(bound),
      inputs_(inputs),
      context_(context),
      outputs_(plan_.outputCount),
      addresses_(plan_.slots.size()),
      plainAddresses_(plan_.slots.size()),
      pointOfNoReturn_(plan_.steps.size()) {
  Preparer preparer(loaded, inputs, context);
  for (auto [slot, packing] : bound.packings) {
    const Preparation& preparation = plan_.preparations[plan_.slots[slot].index];
    addresses_[slot] = held_.emplace_back(preparer.resultOf(preparation, packing)).get();
    if (HostBuffer& first = *inputs[preparation.inputs[0]].buffer; first.isBorrowed())
      plainAddresses_[slot] = first.bytes().get();
  }
  if (preparer.hasShrunkWeights()) releaseIdleBlocks();
  for (const Slot& slot : plan_.slots) {
    if (slot.reuses < 0 || plan_.slots[slot.reuses].kind != Slot::Input) continue;
    if (slot.isLogged) continue;
    pointOfNoReturn_ = std::min<size_t>(pointOfNoReturn_, slot.first);
    HostBuffer& input = *inputs[plan_.slots[slot.reuses].index].buffer;
    overwritten_.emplace_back(held_.emplace_back(input.bytes()).get(),
                              slot.bytes.evaluate(context.symbols));
  }
}

Outputs Run::perform() && {
  if (gainsFromAllocatingLate())
    performAllocatingLate();
  else
    performInArena();
  for (const Slot& slot : plan_.slots)
    if (slot.kind == Slot::Output && slot.reuses >= 0) outputs_[slot.index]->markOverwritten();
  return std::move(outputs_);
}

Outputs Run::runSubplan(int number, std::span<const Input> inputs) const {
  RunContext inner = context_.unwatched();
  inner.isTimed = false;
  return loaded_.subplan(number).run(inputs, inner);
}

bool Run::gainsFromAllocatingLate() const {
  constexpr int64_t kWorthSaving = 16 << 20;
  constexpr size_t kCheapToCopy = 1 << 20;
  if (context_.watcher && context_.watcher->wantsResultsEarly) return false;
  size_t toCopy = 0;
  for (std::span<std::byte> bytes : overwritten_) toCopy += bytes.size();
  if (toCopy > kCheapToCopy) return false;
  auto canBeFreed = [&](const Slot& slot) {
    return slot.isSpent && inputs_[slot.index].buffer->hasOwner();
  };
  return kIsSanitized || bound_.savedByWaiting > kWorthSaving ||
         std::ranges::any_of(plan_.slots, canBeFreed);
}

/// All memory is in hand before any step runs, so a shortage cannot leave an input half updated.
void Run::performInArena() {
  Block arena(bound_.arenaBytes);
  for (int i = 0; i < std::ssize(addresses_); ++i)
    if (plan_.slots[i].kind == Slot::Temporary && plan_.slots[i].reuses < 0)
      addresses_[i] = arena.data() + bound_.offsets[i];
  for (int i = 0; i < std::ssize(addresses_); ++i) locate(i);
  RunWatcher* const watcher = context_.watcher;
  performSteps([&](size_t step) {
    if (watcher && step == loaded_.firstSureStep()) watcher->noteSureResults(outputs_);
    perform(step, arena.data() + bound_.scratchOffset);
    if (watcher) watcher->noteStepsDone(step + 1);
  });
}

/// Each slot has memory only while it is needed, so results take the place of spent inputs. Memory
/// may run out on the way, so the inputs that are overwritten are copied first.
void Run::performAllocatingLate() {
  std::vector<std::vector<std::byte>> copies;
  for (std::span<std::byte> bytes : overwritten_) copies.emplace_back(bytes.begin(), bytes.end());
  std::vector<Block> blocks(addresses_.size());
  for (int i = 0; i < std::ssize(addresses_); ++i)
    if (plan_.slots[i].first < 0) locate(i);
  auto allocateAndPerform = [&](size_t step) {
    for (int i : bound_.firstUses[step]) {
      if (const Slot& slot = plan_.slots[i]; slot.kind == Slot::Temporary && slot.reuses < 0)
        addresses_[i] = (blocks[i] = Block(slot.bytes.evaluate(context_.symbols))).data();
      locate(i);
    }
    perform(step, Block(bound_.steps[step]->scratchBytes).data());
    for (int i : bound_.lastUses[step]) {
      blocks[i] = {};
      if (plan_.slots[i].isSpent) inputs_[plan_.slots[i].index].buffer->dropOwner();
    }
  };
  performSteps([&](size_t step) {
    try {
      allocateAndPerform(step);
    } catch (...) {
      for (size_t i = 0; i < copies.size(); ++i)
        std::ranges::copy(copies[i], overwritten_[i].begin());
      throw;
    }
  });
}

void Run::performSteps(const std::function<void(size_t)>& performStep) {
  size_t done = 0;
  try {
    for (; done < plan_.steps.size(); ++done) {
      if (context_.poll && done <= pointOfNoReturn_) context_.poll();
      performStep(done);
    }
  } catch (...) {
    while (done-- > 0)
      if (const Task& undo = bound_.steps[done]->undo) undo(frameWith(nullptr));
    throw;
  }
}

/// Finds the memory of any slot but a temporary that has some of its own.
void Run::locate(int number) {
  const Slot& slot = plan_.slots[number];
  if (slot.growth) {
    auto valueOf = [&](Size size) { return size_t(size.evaluate(context_.symbols)); };
    auto [input, sequences, runBytes] = *slot.growth;
    std::shared_ptr<GrowingBlock> block = inputs_[input].buffer->extended(
        {valueOf(sequences), valueOf(runBytes)}, valueOf(slot.bytes));
    addresses_[number] = block->data();
    outputs_[slot.index] = std::make_shared<HostBuffer>(valueOf(slot.bytes), std::move(block));
    return;
  }
  const Slot& holder = slot.reuses < 0 ? slot : plan_.slots[slot.reuses];
  if (slot.kind == Slot::Output)
    outputs_[slot.index] = slot.reuses < 0
                               ? std::make_shared<HostBuffer>(slot.bytes.evaluate(context_.symbols))
                               : inputs_[holder.index].buffer;
  // An input that only a preparation reads may have been shed.
  if (slot.first < 0) return;
  if (holder.kind == Slot::Input) {
    const Input& input = inputs_[holder.index];
    addresses_[number] =
        input.buffer ? held_.emplace_back(input.buffer->bytes()).get() : input.scalar;
  } else if (slot.kind == Slot::Output) {
    addresses_[number] = outputs_[slot.index]->bytes().get();
  } else if (slot.reuses >= 0) {
    addresses_[number] = addresses_[slot.reuses];
  }
}

Frame Run::frameWith(std::byte* scratch) const {
  return {addresses_.data(), scratch, plainAddresses_.data(), &context_.statistics, this};
}

void Run::perform(size_t step, std::byte* scratch) {
  const BoundStep& bound = *bound_.steps[step];
  if (!context_.isTimed || !timeline::isRecording()) return bound.task(frameWith(scratch));
  int64_t begin = timeline::now();
  bound.task(frameWith(scratch));
  int64_t end = timeline::now();
  const Step& described = plan_.steps[step];
  timeline::add({described.provenance.name, begin, end, true, bound.cost.detail,
                 described.provenance.line, bound.cost.operations,
                 described.bytes.evaluate(context_.symbols)});
}

}  // namespace lazuli::runtime
