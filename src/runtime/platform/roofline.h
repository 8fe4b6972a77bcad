#pragma once

#include "runtime/platform/machine.h"

namespace lazuli::runtime {

/// What all threads together reach in the simplest loops.
struct Roofline {
  double operationsPerSecond;  ///< In float32. A fused multiply-add counts as two.
  double bytesPerSecond;       ///< Read and written, in a block too large for the caches.
};

/// Takes some tenths of a second.
Roofline measureRoofline(const Machine& machine);

}  // namespace lazuli::runtime
