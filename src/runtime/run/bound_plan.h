#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

struct BoundStep {
  Task task, undo;
  StepCost cost;
  size_t scratchBytes;
  int threads;
  double busyThreads;
  std::map<int, Packing> packings;
  std::vector<std::pair<Size, int64_t>> sizesRead;
};

/// A plan for one value of each symbol and one machine.
struct BoundPlan {
  /// It shares with `earlier`, which may be null, the steps whose sizes have not changed.
  BoundPlan(const Plan& plan, const KernelTable& kernels, const Machine& machine,
            std::span<const int64_t> symbols, bool areWeightsBorrowed, const BoundPlan* earlier);

  Machine machine;
  bool areWeightsBorrowed;
  std::vector<std::shared_ptr<const BoundStep>> steps;
  /// For each prepared slot. Null for its plain layout.
  std::map<int, const Packing*> packings;

  std::vector<size_t> offsets;  ///< In the arena, by slot.
  size_t scratchOffset = 0, arenaBytes = 0;
  /// For each step, the slots that it is the first and the last to use.
  std::vector<std::vector<int>> firstUses, lastUses;
  /// What is saved if the results get their memory as they are written, not all at the start.
  int64_t savedByWaiting = 0;
};

/// What binding chose for each step.
std::string toString(const BoundPlan& bound);

}  // namespace lazuli::runtime
