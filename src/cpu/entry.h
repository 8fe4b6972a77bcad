// One step of a plan, and the rewrites of a finished list of them.

#pragma once

#include "cpu/fusion.h"
#include "cpu/loop_nest.h"
#include "runtime/program.h"

namespace lazuli::cpu {

/// A matmul or a convolution that can take an epilogue.
struct Contraction {
  MatrixSlot result;
  std::function<runtime::Step(int resultSlot, std::optional<runtime::Epilogue>)> makeStep;
};

/// A kernel, a contraction, a contraction with a kernel as its epilogue, a group, or any other
/// step.
struct Entry {
  std::optional<Kernel> kernel;
  std::optional<LoopNest> nest;
  std::optional<Contraction> contraction;
  runtime::Step step;
  std::vector<int> reads, writes;
  runtime::Origin origin;
  bool fusable = false, canFail = false;
  /// As an update does with a base that nothing else needs. It is then not run.
  bool copiesOntoItself = false;
  std::optional<runtime::Matmul> matmul;  ///< If it is one in float32.

  std::vector<Entry> members;      ///< Of a group.
  std::optional<Size> chainBatch;  ///< If they are a `runtime::Chain`, and not independent.
  std::vector<int> innerSlots;

  void setKernel(Kernel replacement) {
    reads.clear();
    writes.clear();
    for (const Node& node : replacement.nodes)
      if (node.kind == Node::Load) reads.push_back(node.slot);
    for (const Store& store : replacement.stores) writes.push_back(store.slot);
    kernel = std::move(replacement);
  }

  void addName(const std::string& name) {
    if ((" " + origin.name + " ").find(" " + name + " ") == std::string::npos)
      origin.name += " + " + name;
  }
};

/// Joins each contraction with the element-wise kernel that follows it and reads its result.
/// `donors` gives, for each output, the slot of the input that it may overwrite, or -1.
void attachEpilogues(std::vector<Entry>& entries, const std::vector<runtime::Slot>& slots,
                     const std::vector<int>& donors);

/// A step for a kernel that only changes a layout, which generated code would do lane by lane.
std::optional<runtime::Step> asTransposingCopy(const Kernel& kernel);

/// Groups neighbouring matmuls that have one left operand, as the query, key and value do, and
/// batched matmuls with the kernels between them, as in attention and its gradient.
std::vector<Entry> groupMatmuls(std::vector<Entry> entries,
                                const std::vector<runtime::Slot>& slots);

/// Sets the lifetime of each slot. With `inPlace`, a kernel's store takes over the memory of a
/// temporary or a donor that it is the last to read.
void assignMemory(std::vector<Entry>& entries, std::vector<runtime::Slot>& slots,
                  const std::vector<int>& donors, bool inPlace);

/// Compiles its kernels.
runtime::Call makeCall(Entry entry, const std::vector<runtime::Slot>& slots);

}  // namespace lazuli::cpu
