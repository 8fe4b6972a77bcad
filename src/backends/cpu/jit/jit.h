#pragma once

#include "backends/cpu/plan/loop_nest.h"
#include "runtime/core/binder.h"

namespace lazuli::cpu {

/// Code for this processor. Equal nests share it, and it is freed once neither a plan nor the cache
/// of recent kernels holds it. Any number of threads may compile at once.
runtime::KernelTable compileKernels(std::span<const LoopNest> nests);

}  // namespace lazuli::cpu
