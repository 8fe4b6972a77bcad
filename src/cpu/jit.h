#pragma once

#include "cpu/loop_nest.h"

namespace lazuli::cpu {

/// Native code for a nest that has had its arguments extracted. Equal nests share it, and it is
/// freed once neither a program nor the cache of recent kernels holds it.
std::shared_ptr<runtime::KernelFunction> compileKernel(const LoopNest& nest);

}  // namespace lazuli::cpu
