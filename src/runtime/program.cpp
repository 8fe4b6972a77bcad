#include "runtime/program.h"

#include <omp.h>

#include <utility>

#include "runtime/arena.h"
#include "runtime/preparer.h"
#include "support/timeline.h"

namespace lazuli::runtime {
namespace {

/// The body of a loop counts as part of the step that runs it.
thread_local bool isInsideTimedStep = false;

}  // namespace

int64_t Program::savedByWaiting(const Instance& instance, std::span<const int64_t> symbols) const {
  int64_t results = 0, temporaries = 0, peak = 0;
  for (const Instance::Needs& needs : instance.needs) {
    for (int i : needs.first)
      if (slots[i].reuses < 0 &&
          (slots[i].kind == Slot::Output || slots[i].kind == Slot::Temporary))
        (slots[i].kind == Slot::Output ? results : temporaries) += slots[i].bytes.evaluate(symbols);
    peak = std::max(peak, results + temporaries + int64_t(needs.scratchBytes));
    for (int i : needs.last)
      if (slots[i].reuses < 0 && slots[i].kind == Slot::Temporary)
        temporaries -= slots[i].bytes.evaluate(symbols);
  }
  return std::min(results, results + int64_t(instance.arenaBytes) - peak);
}

Program::Instance& Program::instantiate(std::span<const int64_t> symbols, bool areWeightsBorrowed) {
  Ints key(symbols.begin(), symbols.end());
  key.insert(key.end(), {omp_get_max_threads(), omp_in_parallel(), areWeightsBorrowed});
  if (Instance* known = instances_.find(key)) return *known;

  Binding binding{symbols};
  std::vector<Lifetime> lifetimes;
  std::vector<int> placed;
  for (int i = 0; i < std::ssize(slots); ++i) {
    const Slot& slot = slots[i];
    if (slot.kind == Slot::Prepared) {
      binding.packings[i] = {};
      if (areWeightsBorrowed && !preparations[slot.index].program) binding.borrowed.insert(i);
    }
    if (slot.kind != Slot::Temporary || slot.reuses >= 0) continue;
    lifetimes.push_back({size_t(slot.bytes.evaluate(symbols)), slot.first, slot.last});
    placed.push_back(i);
  }
  ArenaLayout layout = packArena(lifetimes);
  Instance instance;
  instance.offsets.resize(slots.size());
  for (size_t i = 0; i < placed.size(); ++i) instance.offsets[placed[i]] = layout.offsets[i];
  instance.scratchOffset = instance.arenaBytes = layout.bytes;
  for (const Call& call : calls) {
    instance.tasks.push_back(call.step(binding));
    instance.costs.push_back(std::exchange(binding.cost, {}));
    instance.arenaBytes = std::max(instance.arenaBytes, layout.bytes + binding.scratchBytes);
    instance.needs.push_back({.scratchBytes = std::exchange(binding.scratchBytes, 0)});
  }
  for (int i = 0; i < std::ssize(slots); ++i) {
    if (slots[i].first < 0) continue;
    instance.needs[slots[i].first].first.push_back(i);
    instance.needs[slots[i].last].last.push_back(i);
  }
  instance.packings = std::move(binding.packings);
  instance.savedByWaiting = savedByWaiting(instance, symbols);
  return instances_.insert(key, std::move(instance));
}

/// One run of a program, and its memory.
class Program::Run {
 public:
  Run(const Program& program, const Instance& instance, std::span<const Input> inputs,
      std::span<const int64_t> symbols, Statistics& statistics)
      : outputs(program.outputCount),
        program_(program),
        instance_(instance),
        inputs_(inputs),
        symbols_(symbols),
        statistics_(statistics),
        addresses_(program.slots.size()),
        plainAddresses_(program.slots.size()) {
    Preparer preparer(inputs, statistics);
    for (const auto& [slot, packing] : instance.packings) {
      const Preparation& preparation = program.preparations[program.slots[slot].index];
      prepared_.push_back(preparer.resultOf(preparation, packing));
      addresses_[slot] = prepared_.back().get();
      if (Buffer& first = *inputs[preparation.inputs[0]].buffer; first.isBorrowed())
        plainAddresses_[slot] = first.data();
    }
  }

  /// All memory is in hand before any step runs, so a shortage cannot leave an input half updated.
  void inArena() {
    Block arena(instance_.arenaBytes);
    for (int i = 0; i < std::ssize(addresses_); ++i) {
      const Slot& slot = program_.slots[i];
      if (slot.kind == Slot::Temporary)
        addresses_[i] = arena.data() + instance_.offsets[slot.reuses < 0 ? i : slot.reuses];
      else
        locate(i);
    }
    for (size_t step = 0; step < instance_.tasks.size(); ++step)
      perform(step, arena.data() + instance_.scratchOffset);
  }

  /// Memory may run out on the way, so the inputs that are `updated` are copied first.
  void piecemeal(const std::vector<std::span<std::byte>>& updated) {
    std::vector<std::vector<std::byte>> copies;
    for (std::span<std::byte> bytes : updated) copies.emplace_back(bytes.begin(), bytes.end());
    try {
      piecemeal();
    } catch (...) {
      for (size_t i = 0; i < copies.size(); ++i) std::ranges::copy(copies[i], updated[i].begin());
      throw;
    }
  }

  std::vector<std::shared_ptr<Buffer>> outputs;

 private:
  /// Each slot has memory only while it is needed, so results take the place of spent inputs.
  void piecemeal() {
    std::vector<Block> blocks(addresses_.size());
    for (int i = 0; i < std::ssize(addresses_); ++i)
      if (program_.slots[i].first < 0) locate(i);
    for (size_t step = 0; step < instance_.tasks.size(); ++step) {
      const Instance::Needs& needs = instance_.needs[step];
      for (int i : needs.first) {
        const Slot& slot = program_.slots[i];
        if (slot.kind != Slot::Temporary) {
          locate(i);
          continue;
        }
        if (slot.reuses < 0) blocks[i] = Block(slot.bytes.evaluate(symbols_));
        addresses_[i] = blocks[slot.reuses < 0 ? i : slot.reuses].data();
      }
      perform(step, Block(needs.scratchBytes).data());
      for (int i : needs.last) {
        blocks[i] = {};
        if (program_.slots[i].isSpent) inputs_[program_.slots[i].index].buffer->dropOwner();
      }
    }
  }

  void locate(int number) {
    const Slot& slot = program_.slots[number];
    if (slot.kind == Slot::Input && slot.first >= 0) {
      const Input& input = inputs_[slot.index];
      addresses_[number] = input.buffer ? input.buffer->data() : input.scalar;
    }
    if (slot.kind == Slot::Output) {
      outputs[slot.index] = slot.reuses < 0
                                ? std::make_shared<Buffer>(slot.bytes.evaluate(symbols_))
                                : inputs_[program_.slots[slot.reuses].index].buffer;
      addresses_[number] = outputs[slot.index]->data();
    }
  }

  void perform(size_t step, std::byte* scratch) const {
    Frame frame{addresses_.data(), scratch, plainAddresses_.data(), &statistics_};
    if (!timeline::isRecording() || isInsideTimedStep) return instance_.tasks[step](frame);
    struct Inside {
      Inside() { isInsideTimedStep = true; }
      ~Inside() { isInsideTimedStep = false; }
    } inside;
    int64_t begin = timeline::now();
    instance_.tasks[step](frame);
    int64_t end = timeline::now();
    const Call& call = program_.calls[step];
    timeline::add({call.origin.name, begin, end, true, instance_.costs[step].detail,
                   call.origin.line, instance_.costs[step].operations,
                   call.bytes.evaluate(symbols_)});
  }

  const Program& program_;
  const Instance& instance_;
  std::span<const Input> inputs_;
  std::span<const int64_t> symbols_;
  Statistics& statistics_;
  std::vector<std::byte*> addresses_, plainAddresses_;
  std::vector<std::shared_ptr<std::byte>> prepared_;
};

std::vector<std::shared_ptr<Buffer>> Program::run(std::span<const Input> inputs,
                                                  std::span<const int64_t> symbols,
                                                  Statistics& statistics) {
  bool areWeightsBorrowed =
      !preparations.empty() && std::ranges::all_of(preparations, [&](const Preparation& each) {
        return inputs[each.inputs[0]].buffer->isBorrowed();
      });
  const Instance& instance = instantiate(symbols, areWeightsBorrowed);
  Run run(*this, instance, inputs, symbols, statistics);
  constexpr int64_t kWorthSaving = 16 << 20, kCheapToCopy = 1 << 20;
  bool saves = kIsSanitized || instance.savedByWaiting > kWorthSaving;
  std::vector<std::span<std::byte>> updated;
  int64_t updatedBytes = 0;
  for (const Slot& slot : slots) {
    saves |= slot.isSpent && inputs[slot.index].buffer->hasOwner();
    if (slot.kind != Slot::Output || slot.reuses < 0) continue;
    updated.emplace_back(inputs[slots[slot.reuses].index].buffer->data(),
                         slot.bytes.evaluate(symbols));
    updatedBytes += std::ssize(updated.back());
  }
  saves&& updatedBytes <= kCheapToCopy ? run.piecemeal(updated) : run.inArena();
  for (const auto& output : run.outputs) output->markOverwritten();
  return std::move(run.outputs);
}

}  // namespace lazuli::runtime
