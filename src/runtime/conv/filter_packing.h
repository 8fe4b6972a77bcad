#pragma once

#include "runtime/conv/correlation.h"

namespace lazuli::runtime {

/// The direct method's form of a filter, or Winograd's for a `tile` that is not 0, or the first
/// followed by the second. The numbers are the filter's own, in their order, and then these two.
PackedLayout layoutOf(const Filter& filter, int tile, bool hasDirect);

/// Only one that has the direct form can unpack.
Packing filterPacking(const PackedLayout& layout, const Machine& machine);

}  // namespace lazuli::runtime
