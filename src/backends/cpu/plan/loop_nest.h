#pragma once

#include <functional>

#include "backends/cpu/plan/kernel.h"
#include "runtime/core/step.h"
#include "support/hash.h"

namespace lazuli::cpu {

/// A kernel with every choice made. Its independent loops come first, and count its items.
struct LoopNest : Kernel {
  int passes = 0;
  /// The loop that advances by `lanes` at a time, or -1: the last inner or independent one.
  int vectorLoop = -1;
  int lanes = 1;
  /// If set, loop 0 counts pieces of this length of the first inner loop.
  std::optional<Size> chunk;
  /// Gains too little from constant sizes and numbers, so that one piece of code serves all.
  bool isGeneric = false;
  /// Its sums of float32 are so long that they are kept in float64.
  bool sumsInDouble = false;
  int parameterCount = 0;

  size_t firstInnerLoop() const;
  /// The same in every process. It needs the arguments to have been extracted.
  Hash signature() const;
};

/// Its loops, its lanes and its functions, in one line.
std::string toString(const LoopNest& nest);

/// Splits the kernel into passes over its inner loops. A value that the same pass has stored is
/// taken from its register, and a store goes if no later pass reads it and `isRead` denies that
/// anything else does.
Kernel assignPasses(const Kernel& kernel, const std::function<bool(int slot)>& isRead);

/// A nest that needs its results combined comes with the kernels that do so, and gets slots for
/// its partial results from `addSlot`.
struct NestedKernel {
  LoopNest nest;
  std::vector<Kernel> combiners;
};
NestedKernel buildNest(Kernel kernel, runtime::InstructionSet isa,
                       const std::function<int(Size bytes)>& addSlot);

/// Takes out of `nest` what may differ between uses of one piece of code. Its slots become indices
/// into the launch's pointers, and its symbols indices into the launch's parameters.
runtime::KernelLaunch extractArguments(LoopNest& nest);

}  // namespace lazuli::cpu
