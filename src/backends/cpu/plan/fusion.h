#pragma once

#include "backends/cpu/plan/kernel.h"
#include "runtime/core/step.h"

namespace lazuli::cpu {

/// One kernel that does the work of both, if their loops can be made the same and `second` reads
/// what `first` stores only in the iteration that stores it.
std::optional<Kernel> fuse(Kernel first, Kernel second);

/// A matrix in row-major order that fills a slot.
struct MatrixSlot {
  int slot;
  Size rows, columns;
  int64_t widestEpilogue = runtime::Epilogue::kWidest;
};

/// If `kernel` is element-wise over the matrix, gives it the loops of a `runtime::Epilogue`.
std::optional<Kernel> asEpilogue(Kernel kernel, const MatrixSlot& matrix);

/// For a reduction that is too long for one thread or one accumulator: how much of its outermost
/// inner loop goes into each partial result. Nothing in such a kernel can use the total.
std::optional<Size> reductionChunk(const Kernel& kernel);

}  // namespace lazuli::cpu
