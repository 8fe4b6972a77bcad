// One step of a plan, and the rewrites of a finished list of them.

#pragma once

#include "backends/cpu/plan/fusion.h"
#include "backends/cpu/plan/kernel_list.h"
#include "runtime/core/plan.h"

namespace lazuli::cpu {

/// A step in the making: a kernel, an action, a contraction with a kernel as its epilogue, or a
/// group.
struct Entry {
  std::optional<Kernel> kernel;
  std::optional<LoopNest> nest;
  std::optional<runtime::Action> action;
  /// The result of a matmul or a convolution that can take an epilogue.
  std::optional<MatrixSlot> contraction;
  std::vector<int> reads, writes;
  runtime::Provenance provenance;
  bool fusable = false;
  int64_t scratchStride = 0;  ///< As in `runtime::Epilogue`.

  std::optional<Kernel> undo;
  std::vector<int> log;  ///< The slots that `undo` reads.

  std::vector<Entry> members;      ///< Of a group.
  std::optional<Size> chainBatch;  ///< If they are a `runtime::Chain`, and not independent.
  std::vector<int> innerSlots;

  bool canFail() const { return action && runtime::canFail(*action); }
  /// Null unless it is one in float32.
  const runtime::Matmul* matmul() const {
    const auto* group = action ? std::get_if<runtime::MatmulGroup>(&*action) : nullptr;
    return group && group->matmuls[0].lhs.dtype == DType::Float32 ? group->matmuls.data() : nullptr;
  }
  const runtime::Convolution* convolution() const {
    return action ? std::get_if<runtime::Convolution>(&*action) : nullptr;
  }

  /// For a copy whose result has taken over the memory of its source.
  void skipCopy() {
    action = runtime::InPlace{reads[0], writes[0]};
    kernel.reset();
    nest.reset();
  }

  void setKernel(Kernel replacement) {
    reads.clear();
    writes.clear();
    for (const Node& node : replacement.nodes)
      if (node.kind == Node::Load) reads.push_back(node.slot);
    for (const Store& store : replacement.stores) writes.push_back(store.slot);
    kernel = std::move(replacement);
  }

  void addName(const std::string& name) {
    if ((" " + provenance.name + " ").find(" " + name + " ") == std::string::npos)
      provenance.name += " + " + name;
  }
};

/// Joins each contraction with the element-wise kernel that follows it and reads its result.
/// `donors` gives, for each output, the slot of the input that it may overwrite, or -1.
void attachEpilogues(std::vector<Entry>& entries, const std::vector<runtime::Slot>& slots,
                     const std::vector<int>& donors);

/// Lets an update or a scatter write into a donor, where it would begin with a copy of all of it.
/// If a check comes later, what it overwrites is logged first.
std::vector<Entry> updateInPlace(std::vector<Entry> entries, std::vector<runtime::Slot>& slots,
                                 const std::vector<int>& donors);

/// A step for a kernel that only changes a layout, which generated code would do lane by lane.
std::optional<runtime::Transpose> asTransposingCopy(const Kernel& kernel);

/// Groups neighbouring matmuls that have one left operand, as the query, key and value do. Chains
/// batched matmuls with the kernels between them, as in attention that is spelled out, and a
/// depthwise convolution with its neighbours.
std::vector<Entry> groupEntries(std::vector<Entry> entries,
                                const std::vector<runtime::Slot>& slots);

/// Sets the lifetime of each slot. With `inPlace`, a kernel's store takes over the memory of a
/// temporary or a donor that it is the last to read.
void assignMemory(std::vector<Entry>& entries, std::vector<runtime::Slot>& slots,
                  const std::vector<int>& donors, bool inPlace);

runtime::Step makeStep(Entry entry, const std::vector<runtime::Slot>& slots, KernelList& kernels);

}  // namespace lazuli::cpu
