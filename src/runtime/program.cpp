#include "runtime/program.h"

#include <omp.h>

#include <utility>

#include "runtime/arena.h"
#include "support/timeline.h"

namespace lazuli::runtime {
namespace {

/// The body of a loop counts as part of the step that runs it.
thread_local bool isInsideTimedStep = false;

/// The address of a preparation's result, which stays valid as long as the pointer is held.
std::shared_ptr<std::byte> prepare(const Preparation& preparation,
                                   const std::optional<Packing>& packing,
                                   std::span<const Input> inputs, Program::Statistics& statistics) {
  std::shared_ptr<Buffer> owner = inputs[preparation.inputs[0]].buffer;
  if (!preparation.program && !packing) return owner->share();
  Hash recipe = preparation.recipe, versions;
  if (packing) recipe.add(packing->layout);
  for (int input : preparation.inputs) versions.add(inputs[input].buffer->version());
  if (auto* kept = owner->derived().find(recipe); kept && kept->sources == versions)
    return kept->data;

  ++statistics.packed;
  std::shared_ptr<Buffer> result = owner;
  if (preparation.program) {
    std::vector<Input> sources;
    for (int input : preparation.inputs) sources.push_back(inputs[input]);
    result = preparation.program->run(sources, {}, statistics)[0];
  }
  if (packing) {
    auto plain = std::exchange(result, std::make_shared<Buffer>(packing->bytes));
    packing->pack(plain->data(), result->data());
    if (plain == owner)
      owner->shed([unpack = packing->unpack, packed = result->share()](std::byte* bytes) {
        unpack(bytes, packed.get());
      });
  }
  return owner->derived().insert(recipe, {versions, result->share()}).data;
}

}  // namespace

Program::Instance& Program::instantiate(std::span<const int64_t> symbols) {
  Ints key(symbols.begin(), symbols.end());
  key.push_back(omp_get_max_threads());
  if (Instance* known = instances_.find(key)) return *known;

  Binding binding{symbols};
  std::vector<Lifetime> lifetimes;
  std::vector<int> placed;
  for (int i = 0; i < std::ssize(slots); ++i) {
    const Slot& slot = slots[i];
    if (slot.kind == Slot::Prepared) binding.packings[i] = {};
    if (slot.kind != Slot::Temporary || slot.reuses >= 0) continue;
    lifetimes.push_back({size_t(slot.bytes.evaluate(symbols)), slot.first, slot.last});
    placed.push_back(i);
  }
  ArenaLayout layout = packArena(lifetimes);
  Instance instance;
  instance.offsets.resize(slots.size());
  for (size_t i = 0; i < placed.size(); ++i) instance.offsets[placed[i]] = layout.offsets[i];
  for (const Call& call : calls) {
    instance.tasks.push_back(call.step(binding));
    instance.costs.push_back(std::exchange(binding.cost, {}));
  }
  instance.packings = std::move(binding.packings);
  instance.scratchOffset = layout.bytes;
  instance.arenaBytes = layout.bytes + binding.scratchBytes;
  return instances_.insert(key, std::move(instance));
}

void Program::runTimed(const Instance& instance, const Frame& frame,
                       std::span<const int64_t> symbols) const {
  struct Inside {
    Inside() { isInsideTimedStep = true; }
    ~Inside() { isInsideTimedStep = false; }
  } inside;
  for (size_t i = 0; i < calls.size(); ++i) {
    int64_t begin = timeline::now();
    instance.tasks[i](frame);
    int64_t end = timeline::now();
    timeline::add({calls[i].origin.name, begin, end, true, instance.costs[i].detail,
                   calls[i].origin.line, instance.costs[i].operations,
                   calls[i].bytes.evaluate(symbols)});
  }
}

std::vector<std::shared_ptr<Buffer>> Program::run(std::span<const Input> inputs,
                                                  std::span<const int64_t> symbols,
                                                  Statistics& statistics) {
  Instance& instance = instantiate(symbols);
  std::vector<std::byte*> addresses(slots.size());
  std::vector<std::shared_ptr<std::byte>> prepared;
  for (const auto& [slot, packing] : instance.packings)
    addresses[slot] =
        prepared.emplace_back(prepare(preparations[slots[slot].index], packing, inputs, statistics))
            .get();

  // All memory is in hand before any step runs, so a shortage cannot leave an input half updated.
  Block arena(instance.arenaBytes);
  std::vector<std::shared_ptr<Buffer>> outputs(outputCount);
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    if (slot.kind == Slot::Input && slot.first >= 0) {
      const Input& input = inputs[slot.index];
      addresses[i] = input.buffer ? input.buffer->data() : input.scalar;
    }
    if (slot.kind == Slot::Temporary)
      addresses[i] = arena.data() + instance.offsets[slot.reuses < 0 ? i : slot.reuses];
    if (slot.kind == Slot::Output) {
      outputs[slot.index] = slot.reuses < 0 ? std::make_shared<Buffer>(slot.bytes.evaluate(symbols))
                                            : inputs[slots[slot.reuses].index].buffer;
      addresses[i] = outputs[slot.index]->data();
    }
  }
  Frame frame{addresses.data(), arena.data() + instance.scratchOffset};
  if (timeline::isRecording() && !isInsideTimedStep)
    runTimed(instance, frame, symbols);
  else
    for (const Task& task : instance.tasks) task(frame);
  for (const auto& output : outputs) output->markOverwritten();
  return outputs;
}

}  // namespace lazuli::runtime
